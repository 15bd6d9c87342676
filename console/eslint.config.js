// Paths are from the repository's root.

import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  {
    rules: { eqeqeq: "error", "prefer-const": ["error", { destructuring: "all" }] },
    languageOptions: { globals: globals.browser },
  },
  { files: ["console/tests/**", "examples/**"], languageOptions: { globals: globals.node } },
];
