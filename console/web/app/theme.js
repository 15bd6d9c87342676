// Light or dark: the system's, until a person chooses.

const THEME = "kupon.theme";

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME) ?? "";
}

export function toggleTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  if ((localStorage.getItem(THEME) ?? system) === system)
    localStorage.setItem(THEME, system === "dark" ? "light" : "dark");
  else localStorage.removeItem(THEME);
  applyTheme();
}
