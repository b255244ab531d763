// The client of the server's API.

/** A request that repeats the one before it within this time is the second half of a double click. */
const DOUBLE_CLICK_MILLISECONDS = 700;

/** A refusal by the server, or the lack of an answer, which has the status 0. */
export class ApiError extends Error {
  /**
   * @param {number} status
   * @param {{message: string, code?: string, param?: string | null}} error `param` names the field that is wrong.
   */
  constructor(status, { message, code, param }) {
    super(message);
    this.status = status;
    this.code = code ?? null;
    this.field = param ?? null;
  }
}

/** The latest change that was requested. Its key serves again until `expires`. */
let latest = { request: "", key: "", expires: 0 };

/**
 * Reads JSON from a route under `/app`, or posts `body` to it. A refusal is thrown as an {@link ApiError}.
 *
 * Each change carries an idempotency key, so the server makes it only once. The same request gets the same key after a
 * double click, and after an attempt that had no answer.
 * @param {string} path
 * @param {object} [body]
 * @param {{method?: string, key?: string, signal?: AbortSignal}} [options]
 * @returns {Promise<any>}
 */
export async function api(path, body, { method = body ? "POST" : "GET", key, signal } = {}) {
  if (method === "GET") return (await request(path, { signal })).json();
  if (body instanceof Blob) return (await request(path, { method, body, signal })).json();
  const json = JSON.stringify(body, wellFormed);
  const text = `${method} ${path} ${json}`;
  const isRepeated = latest.request === text && Date.now() < latest.expires;
  const attempt = (latest = { request: text, key: key ?? (isRepeated ? latest.key : newKey()), expires: Infinity });
  try {
    const headers = { "idempotency-key": attempt.key };
    const answer = await (await request(path, { method, body: json, headers, signal })).json();
    attempt.expires = Date.now() + DOUBLE_CLICK_MILLISECONDS;
    return answer;
  } finally {
    dispatchEvent(new Event("requested-change"));
  }
}

/** Returns a random key. `crypto.randomUUID` exists only on localhost and https. */
export function newKey() {
  return crypto.getRandomValues(new BigUint64Array(2)).join("-");
}

/**
 * Replaces half a character, which pasted text can hold and the server's JSON parser refuses.
 * @param {string} _key
 * @param {unknown} value
 */
function wellFormed(_key, value) {
  return typeof value === "string" ? value.toWellFormed() : value;
}

/**
 * Returns the response of a route under `/app`, whatever its type.
 * @param {string} path
 * @param {RequestInit} [options]
 */
export async function request(path, options = {}) {
  const authorization = `Bearer ${localStorage.getItem("token")}`;
  const headers = { authorization, "content-type": "application/json", ...options.headers };
  const response = await fetch(`/app/${path}`, { ...options, headers }).catch((cause) => {
    if (options.signal?.aborted) throw cause;
    throw new ApiError(0, { message: "claw does not answer; start it with `claw serve`" });
  });
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event("locked"));
  const isJson = response.headers.get("content-type") === "application/json";
  throw new ApiError(response.status, isJson ? (await response.json()).error : { message: await response.text() });
}
