// Controls that each save one setting or one file, and never over a change that was made elsewhere.

import { useState } from "preact/hooks";
import { api } from "../api.js";
import { useLive } from "../live.js";
import { Button, Trouble, html } from "../ui.js";
import { RemoveButton } from "./entry.js";
import { Field, Toggle, listOf } from "./form.js";

/** @import {ApiError} from "../api.js" */
/** @import {Fault} from "./entry.js" */
/** @import {Option} from "./form.js" */

/**
 * @typedef {{workspace: string, values: Record<string, any>, revisions: Record<string, string>, faults: Fault[]}} Settings
 * @typedef {{name: string, text: string, template: string, revision: string}} ProfileFile
 * @typedef {Event & {currentTarget: HTMLInputElement}} FieldEvent
 */

export function useSettings() {
  return /** @type {{data: Settings | undefined, error: ApiError | undefined}} */ (useLive("settings", ["home"]));
}

/**
 * Follows the server's text until the user types. From then on it holds the user's text, with the revision that the
 * user started from, until that is saved or given up.
 * @param {string} text
 * @param {string} revision
 * @param {(text: string, revision: string) => Promise<{revision: string}>} store
 */
function useDraft(text, revision, store) {
  /** @typedef {{text: string, base: string, saved?: string, error?: ApiError}} Draft */
  const [kept, setDraft] = useState(/** @type {Draft | null} */ (null));
  const draft = kept?.saved && kept.base !== revision ? null : kept;
  const base = draft?.saved ?? draft?.base ?? revision;
  /** @type {(text: string, base: string) => Promise<void>} */
  const save = async (text, base) => {
    setDraft({ text, base });
    const outcome = await store(text, base).then(
      ({ revision }) => ({ saved: revision }),
      (error) => ({ error }),
    );
    // Typing may have gone on meanwhile, and then builds on what was saved.
    setDraft((now) =>
      now && now.text !== text
        ? { ...now, base: "saved" in outcome ? outcome.saved : base }
        : { text, base, ...outcome },
    );
  };
  return {
    text: draft?.text ?? text,
    error: draft?.error?.message,
    isSaved: Boolean(kept?.saved) && [kept?.base, kept?.saved].includes(revision),
    type: (/** @type {FieldEvent} */ event) => setDraft({ text: event.currentTarget.value, base }),
    save: (/** @type {string} */ text) => save(text, base),
    conflict:
      draft?.error?.code === "stale" &&
      html`<div class="row wrap">
        <${Button} onClick=${() => setDraft(null)}>Show the newer one<//>
        <${Button} onClick=${() => save(draft.text, revision)}>Replace it with mine<//>
      </div>`,
  };
}

/**
 * @param {{settings: Settings, name: string, label: string, hint?: string, options?: Option[],
 *   [attribute: string]: unknown}} props `name` is the setting's key.
 */
export function Setting({ settings: { values, revisions, faults }, name, hint, ...rest }) {
  const isList = Array.isArray(values[name]);
  const draft = useDraft(isList ? values[name].join(", ") : (values[name] ?? ""), revisions[name], (text, revision) =>
    api("settings", { key: name, value: text.trim() ? (isList ? listOf(text) : text.trim()) : null, revision }),
  );
  return html`<div class="setting">
    <${Field}
      value=${draft.text}
      error=${draft.error ?? faults.find(({ key }) => key === name)?.message}
      hint=${hint}
      onInput=${draft.type}
      onChange=${(/** @type {FieldEvent} */ event) => draft.save(event.currentTarget.value)}
      ...${rest}
    />
    <${SavedMark} isSaved=${draft.isSaved} />${draft.conflict}
  </div>`;
}

/**
 * A key or a token. The server says only whether there is one.
 * @param {{settings: Settings, name: string, label: string, hint?: string, usedBy?: string[]}} props
 */
export function SecretSetting({ settings: { values, revisions, faults }, name, label, hint, usedBy }) {
  /** @type {(text: string, revision: string) => Promise<{revision: string}>} */
  const store = (text, revision) => api("settings", { key: name, value: text.trim() || null, revision });
  const draft = useDraft("", revisions[name], store);
  /** @param {FieldEvent} event */
  const save = ({ currentTarget: { value } }) => value.trim() && draft.save(value);
  return html`<div class="setting">
    <${Field}
      label=${label}
      type="password"
      value=${draft.text}
      placeholder=${values[name] ? "Stored. Type a new one to replace it" : ""}
      error=${draft.error ?? faults.find(({ key }) => key === name)?.message}
      hint=${hint}
      onInput=${draft.type}
      onChange=${save}
    >
      ${values[name] && html`<${RemoveButton} name=${`the ${label}`} usedBy=${usedBy} onRemove=${() => store("", revisions[name])} />`}
    <//>
    <${SavedMark} isSaved=${draft.isSaved && values[name]} />${draft.conflict}
  </div>`;
}

/** @param {{settings: Settings, name: string, label: string, isInverted?: boolean}} props */
export function SwitchSetting({ settings: { values, revisions }, name, label, isInverted = false }) {
  const [error, setError] = useState(/** @type {ApiError | null} */ (null));
  /** @param {FieldEvent} event */
  const save = (event) => {
    const value = event.currentTarget.checked !== isInverted;
    return api("settings", { key: name, value, revision: revisions[name] }).then(() => setError(null), setError);
  };
  return html`<div>
    <${Toggle} label=${label} checked=${values[name] !== isInverted} onChange=${save} />
    <${Trouble} error=${error} />
  </div>`;
}

/** @param {{file: ProfileFile, hint?: string}} props */
export function FileEditor({ file: { name, text, template, revision }, hint }) {
  const draft = useDraft(text || template, revision, (text, revision) => api("profile", { name, text, revision }));
  return html`<div class="setting">
    <${Field}
      label=${name}
      class="source"
      rows="3"
      value=${draft.text}
      error=${draft.error}
      hint=${hint}
      onInput=${draft.type}
      onChange=${(/** @type {FieldEvent} */ event) => draft.save(event.currentTarget.value)}
    />
    <${SavedMark} isSaved=${draft.isSaved} />${draft.conflict}
  </div>`;
}

/** @param {{isSaved: boolean}} props */
function SavedMark({ isSaved }) {
  return html`<small class="saved" role="status">${isSaved && "Saved"}</small>`;
}
