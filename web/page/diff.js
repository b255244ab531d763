// A unified diff, with the changed words marked.

import { useMemo } from "preact/hooks";
import { html, plain } from "./ui.js";

/** @typedef {{kind: string, text: string, pieces?: {text: string, isChanged: boolean}[]}} Line */

/** The most pairs of words that are compared for one pair of lines. Beyond it, their whole middle is marked. */
const MAX_COMPARISONS = 250_000;
const KINDS = /** @type {Record<string, string>} */ ({ "+": "added", "-": "removed", "@": "place" });
const segmenter = new Intl.Segmenter(undefined, { granularity: "word" });

/** @param {{diff: string}} props */
export function Diff({ diff }) {
  const lines = useMemo(() => markedLines(diff), [diff]);
  /** @param {Line} line */
  const content = ({ text, pieces }) =>
    pieces ? [text[0], pieces.map((it) => (it.isChanged ? html`<mark>${it.text}</mark>` : it.text))] : text;
  const rows = lines.map((line) => html`<span class=${line.kind}>${content(line)}${"\n"}</span>`);
  return html`<pre class="diff" tabindex="0">${rows}</pre>`;
}

/**
 * Splits a diff into lines, and compares each removed line with the added line that stands in its place.
 * @param {string} diff
 * @returns {Line[]}
 */
export function markedLines(diff) {
  const texts = diff.replace(/\r?\n$/, "").split(/\r?\n/);
  /** @param {number} at */
  const startsFile = (at) => /^--- /.test(texts[at]) && /^\+\+\+ /.test(texts[at + 1]) && /^@@/.test(texts[at + 2]);
  /** @type {Line[]} */
  const lines = texts.map((text, at) => ({
    kind: startsFile(at) || startsFile(at - 1) ? "place" : (KINDS[text[0]] ?? ""),
    text: plain(text),
  }));
  for (let at = 0; at < lines.length;) {
    const removed = runOf("removed", lines, at);
    const added = runOf("added", lines, at + removed.length);
    removed.slice(0, added.length).forEach((line, index) => markWords(line, added[index]));
    at += Math.max(1, removed.length + added.length);
  }
  return lines;
}

/**
 * @param {string} kind
 * @param {Line[]} lines
 * @param {number} start
 */
function runOf(kind, lines, start) {
  let end = start;
  while (lines[end]?.kind === kind) end++;
  return lines.slice(start, end);
}

/**
 * @param {Line} removed
 * @param {Line} added
 */
function markWords(removed, added) {
  const [before, after] = [removed, added].map(({ text }) =>
    Array.from(segmenter.segment(text.slice(1)), ({ segment }) => ({ text: segment, isChanged: true })),
  );
  /** @type {(left: number, right: number) => void} */
  const keep = (left, right) => void (before[left].isChanged = after[right].isChanged = false);
  let start = 0;
  let left = before.length;
  let right = after.length;
  for (; start < left && start < right && before[start].text === after[start].text; start++) keep(start, start);
  while (left > start && right > start && before[left - 1].text === after[right - 1].text) keep(--left, --right);
  if ((left - start) * (right - start) <= MAX_COMPARISONS) {
    const [first, second] = [before.slice(start, left), after.slice(start, right)].map((it) => it.map((w) => w.text));
    for (const [one, other] of commonWords(first, second)) keep(start + one, start + other);
  }
  // Two lines that share no word are told apart well enough by their colours.
  if (!before.some((word) => !word.isChanged && word.text.trim()) && before.length + after.length > 4) return;
  [removed.pieces, added.pieces] = [before, after].map(joined);
}

/**
 * Returns the places of a longest common subsequence.
 * @param {string[]} first
 * @param {string[]} second
 */
function* commonWords(first, second) {
  const lengths = Array.from({ length: first.length + 1 }, () => new Uint16Array(second.length + 1));
  for (let one = first.length - 1; one >= 0; one--) {
    for (let other = second.length - 1; other >= 0; other--) {
      const skipping = Math.max(lengths[one + 1][other], lengths[one][other + 1]);
      lengths[one][other] = first[one] === second[other] ? lengths[one + 1][other + 1] + 1 : skipping;
    }
  }
  for (let one = 0, other = 0; one < first.length && other < second.length;) {
    if (first[one] === second[other]) yield [one++, other++];
    else if (lengths[one + 1][other] >= lengths[one][other + 1]) one++;
    else other++;
  }
}

/** @param {{text: string, isChanged: boolean}[]} words Neighbours of one kind are joined. */
function joined(words) {
  /** @type {typeof words} */
  const pieces = [];
  for (const word of words) {
    const last = pieces.at(-1);
    if (last?.isChanged === word.isChanged) last.text += word.text;
    else pieces.push({ ...word });
  }
  return pieces;
}
