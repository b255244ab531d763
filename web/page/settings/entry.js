// The rows, states and pages of the lists in the inbox and the settings.

import { useState } from "preact/hooks";
import { Button, IconButton, Trouble, ask, html, sentence } from "../ui.js";

/** @import {ComponentChildren} from "preact" */
/** @import {ApiError} from "../api.js" */

/**
 * @typedef {[label: string, tone: "good" | "bad" | "busy" | "idle"]} State
 * @typedef {{key: string, message: string}} Fault
 * @typedef {{time: number, error: string | null}} LatestUse
 */

/**
 * One row of a list.
 * @param {{title: ComponentChildren, facts?: unknown[], state?: State | null, errors?: (string | null | undefined)[],
 *   actions?: ComponentChildren, children?: ComponentChildren}} props
 */
export function Entry({ title, facts = [], state, errors = [], actions, children }) {
  return html`<li class="entry">
    <div class="heading">
      <div class="grow">
        <strong dir="auto">${title}</strong>
        <small>
          ${state && html`<span class=${`state ${state[1]}`}>${state[0]}</span>`} ${facts.filter(Boolean).join(" · ")}
        </small>
      </div>
      ${actions && html`<div class="actions">${actions}</div>`}
    </div>
    ${[...new Set(errors)].map((error) => error && html`<p class="trouble">${sentence(error)}</p>`)} ${children}
  </li>`;
}

/** @param {{children: ComponentChildren[], empty?: string}} props */
export function Entries({ children, empty }) {
  const rows = [children].flat(2).filter(Boolean);
  return rows.length > 0
    ? html`<ul class="entries">
        ${rows}
      </ul>`
    : empty && html`<p class="empty">${empty}</p>`;
}

/** @param {{title?: string, note?: ComponentChildren, action?: ComponentChildren, children?: ComponentChildren}} props */
export function Section({ title, note, action, children }) {
  return html`<section class="section">
    ${
      (title || note) &&
      html`<div class="heading">
        <div class="grow">${title && html`<h2>${title}</h2>`}${note && html`<p class="note">${note}</p>`}</div>
        ${action}
      </div>`
    }
    ${children}
  </section>`;
}

/**
 * Says why a list could not be read, and how to mend the settings if they are the cause.
 * @param {{error?: ApiError}} props
 */
export function ListTrouble({ error }) {
  if (error?.code === "invalid_config") return html`<${ConfigTrouble} message=${error.message} />`;
  return html`<${Trouble} error=${error?.status !== 0 && error} />`;
}

/** @param {{message: string}} props */
export function ConfigTrouble({ message }) {
  return html`<div class="notice" role="alert">
    <strong>The settings cannot be read, so nothing runs</strong>
    <p class="trouble">${message}</p>
    <p>
      Mend that line in an editor, or remove it with <code>claw config unset KEY</code>. The work then goes on by
      itself.
    </p>
  </div>`;
}

/**
 * A button that asks before it removes something, and names what depends on that.
 * @param {{name: string, usedBy?: string[], note?: string, onRemove: (isForced: boolean) => unknown}} props
 */
export function RemoveButton({ name, usedBy = [], note = "This cannot be undone.", onRemove }) {
  const isUsed = usedBy.length > 0;
  const details = html`${
      isUsed &&
      html`<p>These depend on it:</p>
        <ul class="bullets">
          ${usedBy.map((user) => html`<li>${sentence(user)}</li>`)}
        </ul>`
    }
    <p>${note}</p>`;
  const remove = async () =>
    (await ask(`Remove ${name}?`, isUsed ? "Remove anyway" : "Remove", details)) && onRemove(isUsed);
  return html`<${IconButton} icon="bin" label=${`Remove ${name}`} onClick=${remove} />`;
}

/**
 * A button in a row. Its label for a screen reader also names the row.
 * @param {{verb: string, name: string, onClick: () => unknown, [attribute: string]: unknown}} props
 */
export function RowButton({ verb, name, ...rest }) {
  return html`<${Button} aria-label=${`${verb} ${name}`} ...${rest}>${verb}<//>`;
}

/**
 * Keeps the state of a test that the user can run.
 * @template Value
 * @param {() => Promise<Value>} attempt
 */
export function useTest(attempt) {
  const [outcome, setOutcome] = useState(/** @type {{isRunning?: boolean, value?: Value, error?: string}} */ ({}));
  const run = async () => {
    setOutcome({ isRunning: true });
    setOutcome(
      await attempt().then(
        (value) => ({ value }),
        (error) => ({ error: error.message }),
      ),
    );
  };
  /** @type {State | null} */
  const state = outcome.isRunning
    ? ["Testing", "busy"]
    : outcome.error
      ? ["Not working", "bad"]
      : "value" in outcome
        ? ["Works", "good"]
        : null;
  return { ...outcome, state, run };
}

/**
 * Returns the state of a connection, from its latest use.
 * @param {LatestUse | null} latest
 * @returns {State}
 */
export function stateOfUse(latest) {
  if (!latest) return ["Not tried yet", "idle"];
  return latest.error ? ["Not working", "bad"] : ["Works", "good"];
}

/** @param {Fault[]} faults */
export function faultLines(faults) {
  return faults.map(({ key, message }) => `${key}: ${message}`);
}

/** Keeps the search and the page of a long list. `query` is the query string that asks for them. */
export function useListing() {
  const [{ search, page }, set] = useState({ search: "", page: 0 });
  return {
    search,
    page,
    query: `${new URLSearchParams({ q: search, page: `${page}` })}`,
    setSearch: (/** @type {string} */ search) => set({ search, page: 0 }),
    setPage: (/** @type {number} */ page) => set({ search, page }),
  };
}

/** @param {{label: string, listing: ReturnType<typeof useListing>}} props */
export function SearchBox({ label, listing }) {
  /** @param {InputEvent & {currentTarget: HTMLInputElement}} event */
  const search = (event) => listing.setSearch(event.currentTarget.value);
  return html`<input
    type="search"
    placeholder="Search"
    aria-label=${label}
    value=${listing.search}
    onInput=${search}
  />`;
}

/** @param {{listing: ReturnType<typeof useListing>, hasMore?: boolean}} props */
export function Pager({ listing: { page, setPage }, hasMore }) {
  /** @param {number} to */
  const turn = (to) => () => (setPage(to), document.querySelector(".scroller")?.scrollTo(0, 0));
  return (
    (hasMore || page > 0) &&
    html`<nav class="pager row" aria-label="Pages">
      <button disabled=${page === 0} onClick=${turn(page - 1)}>Newer</button>
      <small>Page ${page + 1}</small>
      <button disabled=${!hasMore} onClick=${turn(page + 1)}>Older</button>
    </nav>`
  );
}

/**
 * Formats a time in the browser's zone. Today's has no date, and this year's no year.
 * @param {number} milliseconds
 */
export function shortTime(milliseconds) {
  const time = new Date(milliseconds);
  const now = new Date();
  if (time.toDateString() === now.toDateString()) return time.toLocaleTimeString([], { timeStyle: "short" });
  const year = time.getFullYear() === now.getFullYear() ? undefined : "numeric";
  return time.toLocaleString([], { year, month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
}
