import { h } from "../ui/dom.js";
import { checkField, textField } from "../ui/fields.js";
import { form } from "../ui/form.js";
import { notice } from "../ui/parts.js";
import { setup, signIn } from "./session.js";
import { brand } from "./shell.js";

/** @param {string} refusal Why the last key no longer works. @param {() => void} onEntered */
export function signInPage(refusal, onEntered) {
  document.title = "Sign in · Kupon";
  const hint = setup.demo
    ? "The demo prints its key, and a link that signs in."
    : "An operator makes keys. The first is in admin.key, in the data folder.";
  const fields = [
    textField("key", "API key", {
      required: true,
      hint,
      attributes: { type: "password", autocomplete: "current-password", autofocus: true },
    }),
    checkField("remember", "Stay signed in on this device"),
  ];
  return h(
    "main.sign-in",
    null,
    h(
      "div.card",
      null,
      brand(),
      h("h1", null, "Sign in"),
      refusal && notice("bad", refusal),
      form(
        { submit: "Sign in", onSubmit: ({ key, remember }) => signIn(key, Boolean(remember)).then(onEntered) },
        fields,
      ),
    ),
  );
}
