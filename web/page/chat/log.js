// The tool calls of a turn, and claw's notes on its run.

import { useState } from "preact/hooks";
import { Trouble, html } from "../ui.js";

/** @import {Entry} from "./types.js" */

/** @param {{entries: Entry[], notes: string[]}} props */
export function Log({ entries, notes }) {
  if (!entries.length && !notes.length) return null;
  /** @param {string} text */
  const note = (text) =>
    text.startsWith("warning: ") ? html`<${Trouble} error=${text} />` : html`<p class="note">${text}</p>`;
  return html`<div class="log">${entries.map((entry) => html`<${Call} entry=${entry} />`)} ${notes.map(note)}</div>`;
}

/** @param {{entry: Entry}} props */
function Call({ entry: { name, arguments: given, result, ok, millis } }) {
  const [isOpen, setOpen] = useState(false);
  const time = result === null ? "…" : millis < 1000 ? `${millis} ms` : `${(millis / 1000).toFixed(1)} s`;
  const gist = Object.values(given ?? {}).find((value) => typeof value === "string") ?? "";
  return html`<details class="fold" onToggle=${(/** @type {any} */ event) => setOpen(event.currentTarget.open)}>
    <summary>
      <code>${name}</code>
      <span class="grow clipped">${gist.slice(0, 200)}</span>
      ${result !== null && !ok && html`<span class="failed">not done</span>`}
      <span class="time">${time}</span>
    </summary>
    ${isOpen && [JSON.stringify(given, null, 2), result].map((text) => text && html`<pre tabindex="0">${text}</pre>`)}
  </details>`;
}
