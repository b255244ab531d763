// The server's one event stream. A browser allows only six connections to a server, so one tab reads the stream and
// passes each event on to the others.

import { request } from "./api.js";

/**
 * What has changed: the database, the files in claw's home, or something that only the server's memory holds.
 * @typedef {"database" | "home" | "server"} Topic
 * @typedef {{kind: "changed", topics: Topic[]} | {kind: "progress", run: import("./chat/types.js").Run}
 *   | {kind: "connection", isOpen: boolean}} ServerEvent
 */

const RECONNECT_MILLISECONDS = 1000;
const LOCK = "claw-events";
const otherTabs = new BroadcastChannel(LOCK);
/** @type {Set<(event: ServerEvent) => void>} */
const listeners = new Set();
/** @type {AbortController | undefined} */
let reading;

/**
 * Calls `listener` with each event, until the returned function is called.
 * @param {(event: ServerEvent) => void} listener
 */
export function listen(listener) {
  listeners.add(listener);
  return () => void listeners.delete(listener);
}

/** Joins the tabs that share the stream. The tab that was last in view reads it, since a hidden one may be frozen. */
export function startEvents() {
  otherTabs.onmessage = ({ data }) => deliver(data);
  // The server does not watch a conversation's folder, so its files are read again when the user comes back.
  for (const type of ["requested-change", "focus"]) {
    addEventListener(type, () => deliver({ kind: "changed", topics: ["database", "home", "server"] }));
  }
  document.addEventListener("visibilitychange", () => document.hidden || lead(true));
  lead(!document.hidden);
}

/** @param {boolean} steal Whether to take the stream from the tab that has it, instead of waiting for it to close. */
function lead(steal) {
  reading?.abort();
  const own = (reading = new AbortController());
  // Locks exist only on localhost and https. Elsewhere each tab has a stream of its own.
  if (!isSecureContext) return void read(own.signal, deliver);
  /** @param {ServerEvent} event */
  const share = (event) => (deliver(event), otherTabs.postMessage(event));
  navigator.locks
    .request(LOCK, steal ? { steal } : { signal: own.signal }, () => read(own.signal, share))
    .catch(() => reading === own && lead(false));
}

/** @param {ServerEvent} event */
function deliver(event) {
  for (const listener of listeners) listener(event);
}

/**
 * Reads the stream until `signal` aborts, and opens it again whenever it ends. An `EventSource` cannot send the token.
 * @param {AbortSignal} signal
 * @param {(event: ServerEvent) => void} emit
 */
async function read(signal, emit) {
  while (!signal.aborted) {
    try {
      const reader = (await request("events", { signal })).body?.pipeThrough(new TextDecoderStream()).getReader();
      emit({ kind: "connection", isOpen: true });
      let unfinished = "";
      for (let chunk; (chunk = (await reader?.read())?.value) !== undefined;) {
        const lines = (unfinished + chunk).split("\n");
        unfinished = lines.pop() ?? "";
        for (const line of lines) if (line.startsWith("data:")) emit(JSON.parse(line.slice("data:".length)));
      }
    } catch {
      // A stream that breaks is opened again, like one that ends.
    }
    if (signal.aborted) return;
    emit({ kind: "connection", isOpen: false });
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_MILLISECONDS));
  }
}
