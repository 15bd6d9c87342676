// Who is signed in, and what this server says of itself.

import { api, credentials, Problem } from "./api.js";

const KEY = "kupon.key";
const NOTICE = "kupon.notice";
const UNKNOWN_KEY = "This key is unknown or has been revoked.";

export const setup = {
  version: "",
  demo: false,
  /** @type {Record<string, number>} */
  decimals: {},
  /** The data fields of each event that Kupon makes. @type {Record<string, string[]>} */
  events: {},
};

/** @type {Schema<"Caller">} */
export const caller = { id: "", role: "support" };

export async function loadSetup() {
  Object.assign(setup, await (await fetch("setup.json")).json());
}

/** @param {Role[]} roles Admins are always among them. */
export function isAmong(...roles) {
  return caller.role === "admin" || roles.includes(caller.role);
}

/** @param {string} key @param {boolean} isRemembered Otherwise it goes with this tab. */
export async function signIn(key, isRemembered) {
  const unknown = new Problem({ detail: UNKNOWN_KEY, field: "key", status: 401 });
  if (!/^[!-~]+$/.test(key)) throw unknown;
  const found = await api.get("/v1/me", {}, undefined, { key }).catch((error) => {
    throw error.status === 401 ? unknown : error;
  });
  (isRemembered ? localStorage : sessionStorage).setItem(KEY, key);
  Object.assign(credentials, { key, onRefused: () => signOut(UNKNOWN_KEY) });
  return Object.assign(caller, found);
}

/** Resolves to null if this browser has no key. */
export async function resume() {
  const [key, notice] = [sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY), sessionStorage.getItem(NOTICE)];
  sessionStorage.removeItem(NOTICE);
  if (notice) throw new Problem({ detail: notice });
  if (!key) return null;
  return signIn(key, !sessionStorage.getItem(KEY)).catch((error) => {
    if (error.status === 401) forget();
    throw error;
  });
}

function forget() {
  sessionStorage.clear();
  localStorage.removeItem(KEY);
}

/** The reload leaves nothing of this key's data in the page. */
export function signOut(notice = "") {
  forget();
  document.body.replaceChildren();
  sessionStorage.setItem(NOTICE, notice);
  location.reload();
}

addEventListener("storage", ({ key, oldValue, newValue }) => {
  if (key === KEY && oldValue === credentials.key && !newValue) signOut();
});
