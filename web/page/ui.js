// The pieces that every screen is made of. In a template, a string always becomes text, never markup.

import htm from "htm";
import { h, render } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { ICONS } from "./icons.js";

/** @import {ComponentChildren} from "preact" */

export const html = htm.bind(h);

const TOAST_MILLISECONDS = 2500;
const ERROR_TOAST_MILLISECONDS = 10000;
let toastTimer = 0;
let lastId = 0;

/** Returns an id that is unique in the document. Preact's own is unique only in its tree, and each dialog has one. */
export function useId() {
  return useState(() => `id-${++lastId}`)[0];
}

/** @param {{name: keyof typeof ICONS}} props */
export function Icon({ name }) {
  return html`<svg class="glyph" viewBox="0 0 24 24" aria-hidden="true"><path d=${ICONS[name]} /></svg>`;
}

/**
 * A button that ignores the second half of a double click, and any click while its async `onClick` is at work. An
 * error that `onClick` throws is shown as a toast.
 * @param {{onClick: () => unknown, children?: ComponentChildren, [attribute: string]: unknown}} props
 */
export function Button({ onClick, children, ...attributes }) {
  const [isBusy, setBusy] = useState(false);
  /** @param {MouseEvent} event */
  const click = async (event) => {
    if (isBusy || event.detail > 1) return;
    setBusy(true);
    try {
      await onClick();
    } finally {
      setBusy(false);
    }
  };
  return html`<button type="button" aria-busy=${isBusy} onClick=${click} ...${attributes}>${children}</button>`;
}

/** @param {{icon: keyof typeof ICONS, label: string, onClick: () => unknown, [attribute: string]: unknown}} props */
export function IconButton({ icon, label, ...rest }) {
  return html`<${Button} class="icon" title=${label} aria-label=${label} ...${rest}><${Icon} name=${icon} /><//>`;
}

/**
 * A modal dialog, which is open for as long as it is rendered. Esc and its close button call `onClose`.
 * @param {{title: string, onClose: () => void, children?: ComponentChildren, [attribute: string]: unknown}} props
 */
export function Dialog({ title, onClose, children, ...attributes }) {
  const dialog = useRef(/** @type {HTMLDialogElement | null} */ (null));
  const titleId = useId();
  useLayoutEffect(() => {
    const element = dialog.current;
    const opener = /** @type {HTMLElement | null} */ (document.activeElement);
    element?.showModal();
    return () => queueMicrotask(() => opener?.focus());
  }, []);
  return html`<dialog ref=${dialog} aria-labelledby=${titleId} onClose=${onClose} ...${attributes}>
    <div class="bar">
      <h2 id=${titleId}>${title}</h2>
      <${IconButton} icon="close" label="Close" onClick=${onClose} />
    </div>
    ${children}
  </dialog>`;
}

/**
 * Shows a dialog above the page, and returns the value that it is closed with.
 * @template Value
 * @param {(close: (value?: Value) => void) => ComponentChildren} build
 * @returns {Promise<Value | undefined>}
 */
export function showDialog(build) {
  const host = document.body.appendChild(document.createElement("div"));
  return new Promise((resolve) => {
    /** @param {Value} [value] */
    const close = (value) => (render(null, host), host.remove(), resolve(value));
    render(build(close), host);
  });
}

/**
 * Asks a question. Returns true if the user agrees.
 * @param {string} title
 * @param {string} verb The label of the button that agrees.
 * @param {ComponentChildren} [details]
 * @returns {Promise<true | undefined>}
 */
export function ask(title, verb, details) {
  return showDialog((close) => {
    return html`<${Dialog} title=${title} onClose=${() => close()}>
      <div class="body">
        ${details}
        <div class="row end">
          <${Button} onClick=${() => close()}>Cancel<//>
          <${Button} class="primary" onClick=${() => close(true)}>${verb}<//>
        </div>
      </div>
    <//>`;
  });
}

/**
 * The bar at the top of a screen. On a phone it has the button that opens the sidebar.
 * @param {{title: string, children?: ComponentChildren}} props
 */
export function ScreenHeader({ title, children }) {
  useLayoutEffect(() => void (document.title = `${title} · claw`), [title]);
  return html`<header class="bar">
    <${IconButton} id="menu" icon="menu" label="Menu" onClick=${() => dispatchEvent(new Event("open-sidebar"))} />
    <h1>${title}</h1>
    ${children}
  </header>`;
}

/** @param {{error?: {message: string} | string | null}} props Nothing is shown without an error. */
export function Trouble({ error }) {
  const text = typeof error === "string" ? error : error?.message;
  return text ? html`<p class="trouble" role="alert">${sentence(text)}</p>` : null;
}

/** @param {string} text It is read out by a screen reader. */
export function announce(text) {
  /** @type {HTMLElement} */ (document.getElementById("announcer")).textContent = text;
}

/** @param {string} text */
export function toast(text, isError = false) {
  const box = /** @type {HTMLElement} */ (document.getElementById("toast"));
  Object.assign(box, { textContent: sentence(text), className: isError ? "error" : "" });
  // Showing it again puts it above a dialog that has opened since.
  box.togglePopover(false);
  box.togglePopover(true);
  announce(text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => box.togglePopover(false), isError ? ERROR_TOAST_MILLISECONDS : TOAST_MILLISECONDS);
}

/** @param {string} text Its first letter becomes a capital, unless it starts with claw's name, a path or a key. */
export function sentence(text) {
  return /^(claw|\S*[./:_]\S)/.test(text) ? text : text.charAt(0).toUpperCase() + text.slice(1);
}

/**
 * Spells out the characters that would make what is approved look like something else.
 * @param {string} text
 */
export function plain(text) {
  return text.replace(/[^\P{C}\n\t]/gu, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);
}

/**
 * True if the key belongs to an input method. Safari ends the composition before it reports the Enter that ends it,
 * which is then known only by its code.
 * @param {KeyboardEvent} event
 */
export function isComposing(event) {
  return event.isComposing || event.keyCode === 229;
}

/** @param {number} bytes */
export function byteSize(bytes) {
  if (bytes >= 1e9) return `${(bytes / 1e9).toFixed(1)} GB`;
  return bytes >= 1e6 ? `${Math.round(bytes / 1e6)} MB` : `${Math.ceil(bytes / 1e3)} kB`;
}

/** @param {string} text */
export async function copy(text) {
  if (!isSecureContext) throw new Error("this browser copies only on localhost or https; select the text instead");
  await navigator.clipboard.writeText(text);
  toast("Copied");
}

/**
 * @param {Blob} content
 * @param {string} name
 */
export function download(content, name) {
  const href = URL.createObjectURL(content);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
