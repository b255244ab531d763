// The list of conversations in the sidebar, with its search.

import { useState } from "preact/hooks";
import { useLive } from "../live.js";
import { Button, Icon, Trouble, html } from "../ui.js";

/** @import {Listed} from "./types.js" */

/** @type {Record<string, string>} */
const STATES = { queued: "waiting", running: "at work", waiting: "needs you", paused: "paused" };
const DAY = new Intl.DateTimeFormat(undefined, { day: "numeric", month: "short" });
const MONTH = new Intl.DateTimeFormat(undefined, { month: "short", year: "numeric" });
const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });

/** @param {{current: number | null}} props */
export function ConversationList({ current }) {
  const [query, setQuery] = useState("");
  return html`<input
      id="search"
      type="search"
      placeholder="Search"
      aria-label="Search conversations"
      aria-keyshortcuts="Control+K"
      value=${query}
      onInput=${(/** @type {any} */ event) => setQuery(event.currentTarget.value)}
    />
    <ul id="conversations" aria-label="Conversations">
      <${Page} query=${query} offset=${0} current=${current} />
    </ul>`;
}

/** @param {{query: string, offset: number, current: number | null}} props */
function Page({ query, offset, current }) {
  const [continuedQuery, continueFor] = useState(/** @type {string | null} */ (null));
  /** @type {{data?: {conversations: Listed[], next: number | null}, error?: Error}} */
  const { data, error } = useLive(`conversations?q=${encodeURIComponent(query)}&offset=${offset}`, ["database"]);
  if (!data) return error ? html`<li><${Trouble} error=${error} /></li>` : null;
  const more =
    continuedQuery === query
      ? html`<${Page} query=${query} offset=${data.next} current=${current} />`
      : html`<li><${Button} class="quiet" onClick=${() => continueFor(query)}>Show more<//></li>`;
  return html`${data.conversations.map((row) => html`<${Row} key=${row.id} row=${row} current=${current} />`)}
  ${data.next !== null && more} ${query && !data.conversations.length && html`<li class="note">Nothing matches.</li>`}`;
}

/** @param {{row: Listed, current: number | null}} props */
function Row({ row: { id, title, updated, is_pinned, state }, current }) {
  return html`<li>
    <a class="place" href="#${id}" title=${title} aria-current=${id === current ? "page" : null}>
      ${is_pinned && html`<${Icon} name="pin" /><span class="unseen">Pinned: </span>`}
      <span class="grow clipped" dir="auto">${title}</span>
      <small class=${state === "waiting" ? "urgent" : ""}>${state ? STATES[state] : shortDate(updated)}</small>
    </a>
  </li>`;
}

/** @param {number} milliseconds */
function shortDate(milliseconds) {
  const date = new Date(milliseconds);
  const now = new Date();
  if (date.getFullYear() !== now.getFullYear()) return MONTH.format(date);
  return (date.toDateString() === now.toDateString() ? TIME : DAY).format(date);
}
