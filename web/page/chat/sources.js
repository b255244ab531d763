// Where an answer came from: passages and files, which open at a click, and the results of queries.

import { api } from "../api.js";
import { Button, Icon, html } from "../ui.js";
import { ResultTable } from "./table.js";
import { openFile, openText } from "./viewer.js";

/** @import {Conversation, FileSource, Passage, StoredTurn} from "./types.js" */

/** @param {{conversation: Conversation, stored: StoredTurn}} props */
export function Sources({ conversation: { id, folder }, stored: { key, turn } }) {
  /** @param {FileSource | Passage} source */
  const chip = (source) => {
    const passage = source.kind === "passage" ? source : undefined;
    const place = passage ? (passage.page ? `, page ${passage.page}` : `, line ${passage.line}`) : "";
    // Input that came without a name is the turn's only attachment.
    const attached = turn.attached[0] === null ? 0 : turn.attached.indexOf(source.path);
    const open = () =>
      attached < 0 ? void openFile(folder, source.path, passage) : openAttachment(id, key, attached, passage);
    return html`<li>
      <${Button} class="source" title=${passage?.quote} onClick=${open}>
        <${Icon} name="file" /><span class="clipped">${source.path}${place}</span>
      <//>
    </li>`;
  };
  const cited = turn.sources.filter((source) => source.kind !== "table");
  return html`${turn.sources.map(
    (source, at) =>
      source.kind === "table" &&
      html`<${ResultTable} table=${source} csvPath=${`conversations/${id}/turns/${key}/tables/${at}`} />`,
  )}
  ${
    cited.length > 0 &&
    html`<ul class="chips" aria-label="Sources">
      ${cited.map(chip)}
    </ul>`
  }`;
}

/**
 * @param {number} id
 * @param {number} key
 * @param {number} index
 * @param {Passage} [passage]
 */
export async function openAttachment(id, key, index, passage) {
  const { name, text } = (await api(`conversations/${id}/turns/${key}/attachments`))[index];
  openText(name ?? "Attached text", text, passage);
}
