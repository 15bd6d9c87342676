// Calls to the public API. The key goes in a header, and an id never leaves its place in the path.

const READ_ATTEMPTS = 3;
const RETRY_MILLISECONDS = 1000;
const NO_ANSWER = "Kupon did not answer. Check that it is running, and try again.";

export const credentials = { key: "", onRefused() {} };

/** A refusal, with the path of the field at fault if there is one. */
export class Problem extends Error {
  /** @param {Partial<Schema<"Problem">>} body */
  constructor({ detail = NO_ANSWER, status = 0, code = "", field }) {
    super(detail);
    this.status = status;
    this.code = code;
    this.field = field ?? "";
  }
}

/** @param {string} route @param {Params} params Those that the route does not name go in the query. */
function urlOf(route, params) {
  const query = new Map(Object.entries(params).filter(([, value]) => (value ?? "") !== ""));
  const path = route.replace(/{(\w+)}/g, (_, name) => {
    const id = String(query.get(name) ?? "");
    query.delete(name);
    // A browser would resolve dots, and so call another route.
    if (/^\.{0,2}$/.test(id)) throw new Problem({ detail: `A browser cannot ask for the id "${id}".`, field: name });
    return encodeURIComponent(id);
  });
  const url = new URL(`..${path}`, document.baseURI);
  query.forEach((value, name) => url.searchParams.set(name, String(value)));
  return url;
}

/** @param {number} status @param {Partial<Schema<"Problem">> | null} body @param {string} key */
function refusal(status, body, key) {
  if (status === 401 && key === credentials.key) credentials.onRefused();
  return new Problem({ detail: `The server answered with the status ${status}.`, ...body, status });
}

/** @param {string} method @param {string} route @param {Params} params @param {unknown} body @param {CallOptions} options */
async function send(method, route, params, body, { version, key = credentials.key }) {
  const headers = new Headers({ authorization: `Bearer ${key}` });
  if (version) headers.set("if-match", String(version));
  if (body) headers.set("content-type", "application/json");
  const [url, request] = [urlOf(route, params), { method, headers, body: body ? JSON.stringify(body) : null }];
  for (let attempt = 1; ; attempt++) {
    const response = await fetch(url, { ...request, cache: "no-store" }).catch(() => Promise.reject(new Problem({})));
    if (response.ok) return response;
    if (method !== "GET" || ![429, 503].includes(response.status) || attempt === READ_ATTEMPTS) {
      throw refusal(response.status, await response.json().catch(() => null), key);
    }
    await new Promise((resume) => setTimeout(resume, RETRY_MILLISECONDS));
  }
}

/** @template {Method} M @param {M} method @returns {Call<M>} */
function caller(method) {
  return async (route, params = {}, body = undefined, options = {}) => {
    const response = await send(method.toUpperCase(), route, params, body, options);
    return response.status === 204 ? undefined : response.json();
  };
}

export const api = {
  get: caller("get"),
  put: caller("put"),
  post: caller("post"),
  patch: caller("patch"),
  delete: caller("delete"),
};

/** Resolves to null for a 404. @template T @param {Promise<T>} call */
export function unlessMissing(call) {
  return call.catch((error) => (error.status === 404 ? null : Promise.reject(error)));
}

/** A type's version is only in its ETag. @param {string} id */
export async function getVersionedType(id) {
  const response = await send("GET", "/v1/coupon-types/{id}", { id }, undefined, {});
  return { terms: /** @type {Terms} */ (await response.json()), version: response.headers.get("etag") ?? "" };
}

/** @param {Route<"get">} route @param {Params} params @param {string} name */
export async function download(route, params, name) {
  const href = URL.createObjectURL(await (await send("GET", route, params, undefined, {})).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}

/**
 * Starts an import of coupons. `fetch` cannot report an upload's progress.
 * @param {Params} params @param {Blob} file @param {(share: number) => void} onProgress
 * @returns {Promise<Schema<"Job">>}
 */
export function uploadCoupons(params, file, onProgress) {
  return new Promise((resolve, reject) => {
    const [request, { key }] = [new XMLHttpRequest(), credentials];
    request.open("POST", urlOf("/v1/imports/coupons", params));
    request.setRequestHeader("authorization", `Bearer ${key}`);
    request.responseType = "json";
    request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    request.onload = () =>
      request.status === 202 ? resolve(request.response) : reject(refusal(request.status, request.response, key));
    request.onerror = () =>
      reject(new Problem({ detail: "The upload broke off. If the file has changed meanwhile, choose it again." }));
    request.send(file);
  });
}

/** For an id of the client's choosing. `crypto.randomUUID` needs HTTPS. */
export function randomId() {
  return Array.from(crypto.getRandomValues(new Uint8Array(5)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}
