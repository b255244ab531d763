// The files of drafts. Their contents are kept in IndexedDB, and the server turns each into text or checks its image.

import { api, newKey, request } from "../api.js";
import { changeDraft, clearDraft, getDraft } from "./drafts.js";

/**
 * @import {Draft, DraftFile} from "./drafts.js"
 * @import {Attachment, Message, StoredTurn} from "./types.js"
 */

/** The server's limit. A larger file is refused before it is copied. */
const MAX_BYTES = 64e6;
/** @type {Promise<IDBDatabase> | undefined} */
let database;
/** @type {Map<string, {done: Promise<void>, stop: AbortController, draft: string}>} What this tab is having read. */
const reading = new Map();

/**
 * @param {IDBTransactionMode} mode
 * @param {(files: IDBObjectStore) => IDBRequest} work
 * @returns {Promise<any>}
 */
async function inStore(mode, work) {
  database ??= new Promise((resolve, reject) => {
    const opening = indexedDB.open("claw", 1);
    opening.onupgradeneeded = () => opening.result.createObjectStore("files");
    opening.onsuccess = () => resolve(opening.result);
    opening.onerror = () => reject(opening.error);
  });
  const transaction = (await database).transaction("files", mode);
  const outcome = work(transaction.objectStore("files"));
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(outcome.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

/**
 * @param {string} id
 * @param {Blob | string} content
 */
function keep(id, content) {
  return inStore("readwrite", (files) => files.put(content, id));
}

/**
 * Returns a file's text once it has been read as text, and otherwise its bytes.
 * @param {DraftFile} file
 * @returns {Promise<Blob | string>}
 */
export async function contentOf({ id, name }) {
  const content = await inStore("readonly", (files) => files.get(id));
  if (content === undefined) throw new Error(`${name} is no longer kept by the browser; attach it again`);
  return content;
}

/**
 * Adds files to a draft at once, and has each read by itself.
 * @param {string} draft
 * @param {File[]} files
 */
export function attach(draft, files) {
  for (const original of files) {
    /** @type {DraftFile} */
    const file = { id: newKey(), name: original.name, state: "unread" };
    changeDraft(draft, { files: [...getDraft(draft).files, file] });
    read(draft, file, async () => {
      if (original.size > MAX_BYTES) throw new Error(`it is over ${MAX_BYTES / 1e6} MB; put it in the folder instead`);
      // A copy stays readable after the original has been changed or moved.
      await keep(file.id, new Blob([await original.arrayBuffer()], { type: original.type }));
    });
  }
}

/**
 * Has the server read a file, and notes the outcome in its draft.
 * @param {string} draft
 * @param {DraftFile} file
 */
export function read(draft, file, prepare = async () => {}) {
  const known = reading.get(file.id);
  // The draft of a new conversation gets another name with the first message.
  if (known) return Object.assign(known, { draft }).done;
  const stop = new AbortController();
  /** @param {Partial<DraftFile>} change */
  const note = (change) => {
    const name = reading.get(file.id)?.draft ?? draft;
    const { key, files } = getDraft(name);
    changeDraft(name, { key, files: files.map((it) => (it.id === file.id ? { ...it, ...change } : it)) });
  };
  const work = async () => {
    note({ state: "unread" });
    await prepare();
    const content = await contentOf(file);
    if (typeof content === "string") return note({ state: "text" });
    const path = `attachment?name=${encodeURIComponent(file.name ?? "")}`;
    const { text, is_image } = await api(path, content, { signal: stop.signal });
    if (!is_image) await keep(file.id, text);
    note({ state: is_image ? "image" : "text" });
  };
  const done = work()
    .catch((error) => note({ state: "refused", error: error.message }))
    .finally(() => reading.delete(file.id));
  reading.set(file.id, { done, stop, draft });
  return done;
}

/**
 * Waits for those of the files that have not been read yet.
 * @param {string} draft
 * @param {DraftFile[]} files
 */
export function readAll(draft, files) {
  return Promise.all(files.filter(({ state }) => state === "unread").map((file) => read(draft, file)));
}

/**
 * @param {string} draft
 * @param {DraftFile[]} files
 */
export function detach(draft, files) {
  changeDraft(draft, { files: getDraft(draft).files.filter(({ id }) => !files.some((file) => file.id === id)) });
  for (const { id } of files) {
    reading.get(id)?.stop.abort();
    inStore("readwrite", (store) => store.delete(id));
  }
}

/** @param {string} draft It is deleted with its files. */
export function discard(draft) {
  detach(draft, getDraft(draft).files);
  clearDraft(draft);
}

/**
 * Returns the message that a draft makes, once its files have been read.
 * @param {string} name
 * @param {Draft} draft The draft as it was when the user sent it.
 * @returns {Promise<Message>}
 */
export async function messageOf(name, { key, text, files }) {
  await readAll(name, files);
  const kept = getDraft(name).files.filter(({ id }) => files.some((file) => file.id === id));
  const refused = kept.find(({ state }) => state === "refused");
  if (refused) throw new Error(`nothing was sent, because ${refused.name} cannot be read; remove it, or try it again`);
  const contents = await Promise.all(kept.map(contentOf));
  return {
    key,
    text: text.trim(),
    attachments: contents.flatMap((text, at) => (typeof text === "string" ? { name: kept[at].name, text } : [])),
    images: await Promise.all(contents.filter((content) => content instanceof Blob).map(dataUrl)),
  };
}

/**
 * Fetches what was attached to a turn's message.
 * @param {number} conversation
 * @param {StoredTurn} turn
 * @returns {Promise<{attachments: Attachment[], images: Blob[]}>}
 */
export async function filesOf(conversation, { key, turn }) {
  return {
    attachments: turn.attached.length ? await api(`conversations/${conversation}/turns/${key}/attachments`) : [],
    images: await Promise.all(turn.images.map(storedImage)),
  };
}

/** @param {string} hash */
export async function storedImage(hash) {
  return (await request(`images/${hash}`)).blob();
}

/**
 * Makes a draft of a turn's message, with its files.
 * @param {string} draft
 * @param {number} conversation
 * @param {StoredTurn} stored
 */
export async function startEdit(draft, conversation, stored) {
  const { attachments, images } = await filesOf(conversation, stored);
  /** @type {(name: string | null, content: Blob | string) => Promise<DraftFile>} */
  const add = async (name, content) => {
    const id = newKey();
    await keep(id, content);
    return { id, name, state: content instanceof Blob ? "image" : "text" };
  };
  const files = await Promise.all([
    ...attachments.map(({ name, text }) => add(name, text)),
    ...images.map((image, at) => add(`Image ${at + 1}`, image)),
  ]);
  changeDraft(draft, { text: stored.turn.words, files, isEdit: true });
}

/**
 * @param {Blob} blob
 * @returns {Promise<string>}
 */
export function dataUrl(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}
