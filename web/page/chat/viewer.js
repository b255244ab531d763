// The dialogs that show a file of the folder, or an attachment, with the passage that an answer came from.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { request } from "../api.js";
import { useLive } from "../live.js";
import { Button, Dialog, Trouble, download, html, showDialog } from "../ui.js";
import { Picture } from "./picture.js";

/**
 * @typedef {{number: number, page?: number | null, text: string}} Line
 * @typedef {{line?: number, quote?: string | null}} Place
 */

/** Number of lines that are shown at a time, as the server sends them. */
const SHOWN_LINES = 400;

/**
 * @param {string} folder
 * @param {string} path
 * @param {Place} [place]
 */
export function openFile(folder, path, place = {}) {
  const query = `folder=${encodeURIComponent(folder)}&path=${encodeURIComponent(path)}`;
  const load = async () => (await request(`download?${query}`)).blob();
  const save = async () => download(await load(), path.split("/").at(-1) ?? path);
  const content = /\.(png|jpe?g|gif|webp)$/i.test(path)
    ? html`<${Picture} id=${path} label=${path} load=${load} />`
    : html`<${FileText} query=${query} place=${place} />`;
  return view(path, content, html`<div class="row end"><${Button} onClick=${save}>Download<//></div>`);
}

/**
 * @param {string} name
 * @param {string} text
 * @param {Place} [place]
 */
export function openText(name, text, place = {}) {
  return view(name, html`<${OwnText} all=${text.split("\n")} place=${place} />`);
}

/**
 * @param {string} title
 * @param {...unknown} content
 */
export function view(title, ...content) {
  return showDialog(
    (close) => html`<${Dialog} class="wide" title=${title} onClose=${close}><div class="body">${content}</div><//>`,
  );
}

/** @param {{query: string, place: Place}} props */
function FileText({ query, place }) {
  const [middle, setMiddle] = useState(place.line ?? 0);
  const { data, error } = useLive(`file?${query}&line=${middle}`, []);
  if (!data) return error ? html`<${Trouble} error=${error} />` : html`<p class="status">Reading</p>`;
  return html`<${Lines} lines=${data.lines} count=${data.count} place=${place} onMove=${setMiddle} />`;
}

/** @param {{all: string[], place: Place}} props */
function OwnText({ all, place }) {
  const [middle, setMiddle] = useState(place.line ?? 0);
  const first = Math.max(0, Math.min(middle - SHOWN_LINES / 2, all.length - SHOWN_LINES));
  const lines = all.slice(first, first + SHOWN_LINES).map((text, at) => ({ number: first + at + 1, text }));
  return html`<${Lines} lines=${lines} count=${all.length} place=${place} onMove=${setMiddle} />`;
}

/** @param {{lines: Line[], count: number, place: Place, onMove: (middle: number) => void}} props */
function Lines({ lines, count, place, onMove }) {
  const box = useRef(/** @type {HTMLElement | null} */ (null));
  const first = lines[0]?.number ?? 1;
  const last = lines.at(-1)?.number ?? 0;
  useLayoutEffect(() => {
    // The dialog around it opens only after this effect.
    requestAnimationFrame(() => box.current?.querySelector(".cited")?.scrollIntoView({ block: "center" }));
    box.current?.scrollTo(0, 0);
  }, [first]);
  /** @type {(line: Line, at: number) => unknown} */
  const row = ({ number, page, text }, at) =>
    html`${page && page !== lines[at - 1]?.page && html`<p class="page">Page ${page}</p>`}
      <div class=${number === place.line ? "cited" : ""} data-number=${number}>
        <span dir="auto">${number === place.line ? marked(text, place.quote) : text}</span>
      </div>`;
  return html`<div class="lines" ref=${box} tabindex="0" role="group" aria-label="Text">${lines.map(row)}</div>
    ${
      count > lines.length &&
      html`<div class="row">
        <small class="grow">Lines ${first} to ${last} of ${count}</small>
        <${Button} disabled=${first === 1} onClick=${() => onMove(Math.max(0, first - 1 - SHOWN_LINES / 2))}>Earlier<//>
        <${Button} disabled=${last === count} onClick=${() => onMove(last + SHOWN_LINES / 2)}>Later<//>
      </div>`
    }`;
}

/**
 * @param {string} text
 * @param {string | null | undefined} quote
 */
function marked(text, quote) {
  const start = quote ? text.indexOf(quote) : -1;
  if (!quote || start < 0) return text;
  return [text.slice(0, start), html`<mark>${quote}</mark>`, text.slice(start + quote.length)];
}
