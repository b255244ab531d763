// What a turn has changed in the folder, with its undo and redo.

import { api } from "../api.js";
import { Diff } from "../diff.js";
import { Button, ask, html, toast } from "../ui.js";

/** @param {{id: number, changes: import("./types.js").Changes, lead?: string}} props */
export function ChangeLine({ id, changes: { key, summary, state }, lead }) {
  const isUndone = state === "undone";
  const verb = isUndone ? "Redo" : "Undo";
  const restore = async () => {
    const path = `conversations/${id}/turns/${key}`;
    const { diff } = await api(`${path}/diff`);
    const question = isUndone ? "Make these changes again?" : "Take these changes back?";
    if (!(await ask(question, verb, html`<${Diff} diff=${diff} />`))) return;
    await api(`${path}/${verb.toLowerCase()}`, {});
    toast(isUndone ? "The changes are made again" : "The changes are taken back");
  };
  return html`<div class="change">
    <span class="grow">${lead}${isUndone ? html`<s>${summary}</s> <b>Undone</b>` : summary}</span>
    ${state && html`<${Button} class="quiet" aria-label="${verb}: ${summary}" onClick=${restore}>${verb}<//>`}
  </div>`;
}
