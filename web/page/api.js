// The server's API, and the shapes of its answers.

/**
 * @typedef {{name: string, arguments: object, result: string | null, ok: boolean, millis: number}} Entry
 * @typedef {{words: string, input: string | null, is_pinned: boolean, reasoning: string, log: Entry[],
 *   answer: {text: string, html: string}, added: string[], unfinished: string | null, changes: string | null}} Turn
 * @typedef {{path?: string, diff?: string, command?: string, name?: string, arguments?: string}} Preview
 * @typedef {{id: number, text: string, preview: Preview | null, can_remember: boolean}} Question
 * @typedef {"once" | "always" | "no" | {words: string}} Answer
 * @typedef {{id: number, conversation: number, kind: string, state: string, goal: string, result: string | null,
 *   question: Question | null, is_over: boolean}} Task
 * @typedef {{name: string, text: string, template: string}} File
 * @typedef {{number: number, turn: Turn, status: string, notes: string[], question: Question | null, window: number,
 *   used: number, tokens_a_second: number | null, trouble: string | null, has_begun: boolean, is_over: boolean}} Live
 * @typedef {{id: number, title: string, folder: string, turns: Turn[], live: Live | null, tasks: Task[],
 *   undo: (Recorded | null)[]}} Conversation
 * @typedef {{turn: number, is_undone: boolean}} Recorded
 * @typedef {{id: number, title: string, updated: number, is_busy: boolean}} Listed
 * @typedef {{name: string, bytes: number | null, chats: boolean,
 *   fit: {error?: string, bytes?: number, window?: number} | null}} Model
 * @typedef {{name: string, step: string, done: number, total: number, error: string | null, is_over: boolean}} Pull
 * @typedef {{current: string | null, installed: Model[], catalog: Model[], advised: string | null, pull: Pull | null}} Models
 */

/**
 * With a body it is a POST. A refusal is thrown, and `main.js` shows what nobody catches.
 * @param {string} path
 * @param {object} [body]
 * @param {string} [method]
 * @returns {Promise<any>}
 */
export async function api(path, body, method = body ? "POST" : "GET") {
  return (await request(path, { method, body: body instanceof Blob ? body : JSON.stringify(body, wellFormed) })).json();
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
 * The data of each server-sent event. An `EventSource` cannot send the token.
 * @param {string} path
 * @param {AbortSignal} signal
 */
export async function* events(path, signal) {
  const reader = (await request(path, { signal })).body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk; (chunk = (await reader?.read())?.value) !== undefined;) {
    const lines = (unfinished + chunk).split("\n");
    unfinished = lines.pop() ?? "";
    yield* lines.filter((line) => line.startsWith("data:")).map((line) => JSON.parse(line.slice("data:".length)));
  }
}

/**
 * @param {string} path
 * @param {RequestInit} [options]
 */
export async function request(path, options) {
  const headers = { authorization: `Bearer ${localStorage.getItem("token")}`, "content-type": "application/json" };
  const response = await fetch(`/app/${path}`, { ...options, headers }).catch(() =>
    Promise.reject(new Error("claw does not answer; start it with `claw serve`")),
  );
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event("locked"));
  if (response.status === 413) throw new Error("that is over the limit of 4 MiB; send less");
  const isJson = response.headers.get("content-type") === "application/json";
  throw new Error(isJson ? (await response.json()).error.message : await response.text());
}
