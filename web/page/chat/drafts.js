// Messages that have not been sent. They are kept in the browser, so they outlast a reload, and all tabs share them.

import { useLayoutEffect, useReducer } from "preact/hooks";
import { newKey } from "../api.js";
import { toast } from "../ui.js";

/**
 * @typedef {{id: string, name: string | null, state: "unread" | "text" | "image" | "refused", error?: string}} DraftFile
 * @typedef {object} Draft
 * @property {string} key Changes with the message, so that the server takes each message only once.
 * @property {string} text
 * @property {DraftFile[]} files Their contents are in `uploads.js`.
 * @property {boolean} [isEdit] True if it is a new version of a turn. It is then kept even while it is empty.
 * @property {string} [folder] The folder that is chosen for a new conversation, and likewise its model.
 * @property {string} [model]
 */

const PREFIX = "draft:";
/** @type {Draft} */
const EMPTY = { key: "", text: "", files: [] };
/** @type {Map<string, Draft>} */
const drafts = new Map();
const changes = new EventTarget();

addEventListener("storage", ({ key }) => {
  if (!key?.startsWith(PREFIX)) return;
  drafts.delete(key.slice(PREFIX.length));
  changes.dispatchEvent(new Event(key.slice(PREFIX.length)));
});

/**
 * @param {string} name `new`, a conversation's id, or that id and the number of the turn that is being edited.
 * @returns {Draft}
 */
export function getDraft(name) {
  if (!drafts.has(name)) drafts.set(name, JSON.parse(localStorage.getItem(PREFIX + name) ?? "null") ?? EMPTY);
  return drafts.get(name) ?? EMPTY;
}

/**
 * @param {string} name
 * @param {Partial<Draft>} change It gets a new key, unless it brings one.
 */
export function changeDraft(name, change) {
  const draft = { ...getDraft(name), key: newKey(), ...change };
  drafts.set(name, draft);
  changes.dispatchEvent(new Event(name));
  try {
    const isEmpty = !(draft.text || draft.files.length || draft.isEdit || draft.folder || draft.model);
    if (isEmpty) localStorage.removeItem(PREFIX + name);
    else localStorage.setItem(PREFIX + name, JSON.stringify(draft));
  } catch {
    toast("this draft is too long for the browser to keep, so a reload would lose it; attach it as a file", true);
  }
}

/** @param {string} name */
export function clearDraft(name) {
  changeDraft(name, { ...EMPTY, isEdit: false, folder: undefined, model: undefined });
}

/** @param {number} id Returns the names of this conversation's drafts. */
export function draftsOf(id) {
  const names = Object.keys(localStorage).flatMap((key) => (key.startsWith(PREFIX) ? key.slice(PREFIX.length) : []));
  return names.filter((name) => name.split("/")[0] === `${id}`);
}

/** @param {string} name */
export function useDraft(name) {
  const [, redraw] = useReducer((/** @type {number} */ count) => count + 1, 0);
  useLayoutEffect(() => {
    changes.addEventListener(name, redraw);
    return () => changes.removeEventListener(name, redraw);
  }, [name]);
  return getDraft(name);
}
