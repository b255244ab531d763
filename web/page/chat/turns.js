// The turns of a conversation: those that are stored, and the one that its job is working on.

import { useMemo } from "preact/hooks";
import { html } from "../ui.js";
import { Turn } from "./turn.js";

/** @import {Conversation, Live, StoredTurn} from "./types.js" */

/** @param {{conversation: Conversation, live: Live | null}} props */
export function Turns({ conversation, live }) {
  const { first, turns } = conversation;
  const isBusy = live?.is_over === false;
  /** @type {(stored: StoredTurn, number: number, live: Live | null) => unknown} */
  const draw = (stored, number, live) =>
    html`<${Turn} key=${number} ...${{ conversation, stored, number, live, isBusy }} />`;
  // A turn that is the same node as before is not drawn again, so a token costs only its own turn.
  const items = [...useMemo(() => turns.map((stored, at) => draw(stored, first + at, null)), [conversation])];
  if (live && live.number >= first) {
    const at = live.number - first;
    if (isBusy) items.length = Math.min(items.length, at);
    items[at] = draw(withProgress(live.has_begun ? turns[at] : undefined, live), live.number, live);
  }
  return html`<ol class="turns" aria-label="Messages">
    ${items}
  </ol>`;
}

/**
 * @param {StoredTurn | undefined} stored
 * @param {Live} live
 * @returns {StoredTurn}
 */
function withProgress(stored, { run, is_over }) {
  if (!stored) return { key: 0, versions: [], changes: [], turn: run.turn };
  if (!is_over) return { ...stored, turn: { ...run.turn, added: stored.turn.added } };
  // A stopped answer is stored a moment after its job has ended.
  return stored.turn.answer.text ? stored : { ...stored, turn: { ...stored.turn, answer: run.turn.answer } };
}
