// The panel beside a conversation: each turn's changes, and the files of its folder.

import { useState } from "preact/hooks";
import { useLive } from "../live.js";
import { Button, Icon, Trouble, byteSize, html } from "../ui.js";
import { ChangeLine } from "./changes.js";
import { openFile } from "./viewer.js";

/** @param {{id?: number, folder: string}} props */
export function Panel({ id, folder }) {
  /** @type {{data?: import("./types.js").Changes[]}} */
  const { data: changes = [] } = useLive(id ? `conversations/${id}/changes` : null, ["database"]);
  return html`<aside class="panel" aria-label="Files and changes">
    <h2>Changes</h2>
    ${!changes.length && html`<p class="note">This conversation has changed no file.</p>`}
    <ul class="list">
      ${changes.map(
        (it) =>
          html`<li key=${it.key}>
            <div class="grow">
              <small class="clipped" dir="auto">${it.words}</small>
              <${ChangeLine} id=${id} changes=${it} />
            </div>
          </li>`,
      )}
    </ul>
    <h2>Files</h2>
    <p class="note">${folder}</p>
    <${Folder} root=${folder} path="" />
  </aside>`;
}

/** @param {{root: string, path: string}} props `path` is relative to `root`, and ends with a slash unless it is empty. */
function Folder({ root, path }) {
  /** @type {{data?: {entries: {name: string, is_folder: boolean, bytes: number}[], left_out: number}, error?: Error}} */
  const { data, error } = useLive(`folder?path=${encodeURIComponent(`${root}/${path}`)}`, ["database"]);
  if (error || !data) return html`<${Trouble} error=${error} />`;
  return html`<ul class="options">
    ${data.entries.map(({ name, is_folder, bytes }) =>
      is_folder
        ? html`<${Subfolder} key=${name} root=${root} path=${`${path}${name}/`} name=${name} />`
        : html`<li key=${name}>
            <${Button} class="quiet" onClick=${() => void openFile(root, path + name)}>
              <${Icon} name="file" /><span class="grow clipped">${name}</span><small>${byteSize(bytes)}</small>
            <//>
          </li>`,
    )}
    ${!data.entries.length && html`<li class="note">It is empty.</li>`}
    ${data.left_out > 0 && html`<li class="note">And ${data.left_out} more.</li>`}
  </ul>`;
}

/** @param {{root: string, path: string, name: string}} props */
function Subfolder({ root, path, name }) {
  const [isOpen, setOpen] = useState(false);
  return html`<li>
    <${Button} class="quiet" aria-expanded=${isOpen} onClick=${() => setOpen(!isOpen)}>
      <${Icon} name="folder" /><span class="clipped">${name}</span>
    <//>
    ${isOpen && html`<${Folder} root=${root} path=${path} />`}
  </li>`;
}
