// Forms whose refusals stand at the field that they are about.

import { createContext } from "preact";
import { useContext, useEffect, useRef, useState } from "preact/hooks";
import { Button, Dialog, Trouble, html, sentence, showDialog, useId } from "../ui.js";

/** @import {ComponentChildren} from "preact" */
/** @import {ApiError} from "../api.js" */

/**
 * The trimmed text of each named field. An empty field is null, and a ticked box is "on".
 * @typedef {Record<string, string | null>} Values
 * @typedef {[value: string, label: string]} Option
 */

/** The name of the field that the server has refused, and its message. */
const Refusal = createContext(/** @type {{name: string, message: string} | null} */ (null));

/**
 * A form that is submitted only once at a time. It keeps what was typed if `onSubmit` throws.
 * @param {{onSubmit: (values: Values) => unknown, children?: ComponentChildren, [attribute: string]: unknown}} props
 */
export function Form({ onSubmit, children, ...attributes }) {
  const [refusal, setRefusal] = useState(/** @type {{name: string, message: string} | null} */ (null));
  const [isBusy, setBusy] = useState(false);
  const form = useRef(/** @type {HTMLFormElement | null} */ (null));
  useEffect(
    () => form.current?.elements[/** @type {any} */ (refusal?.name)]?.scrollIntoView({ block: "nearest" }),
    [refusal],
  );
  /** @param {SubmitEvent & {currentTarget: HTMLFormElement}} event */
  const submit = async (event) => {
    event.preventDefault();
    if (isBusy) return;
    const element = event.currentTarget;
    setBusy(true);
    setRefusal(null);
    try {
      await onSubmit(
        Object.fromEntries([...new FormData(element)].map(([name, text]) => [name, `${text}`.trim() || null])),
      );
    } catch (thrown) {
      const error = /** @type {ApiError} */ (thrown);
      const fields = /** @type {HTMLInputElement[]} */ ([...element.querySelectorAll("[name]")]);
      const field = fields.find(({ name }) => `.${error.field}`.endsWith(`.${name}`));
      const advice = error.code === "stale" ? ". Copy what you need, and open this again." : "";
      setRefusal({ name: field?.name ?? "", message: error.message + advice });
      field?.closest("details")?.toggleAttribute("open", true);
      field?.focus();
    } finally {
      setBusy(false);
    }
  };
  /** @param {MouseEvent & {target: Element}} event */
  const ignoreSecondClick = (event) => event.detail > 1 && event.target.closest("button") && event.preventDefault();
  return html`<form ref=${form} onSubmit=${submit} onClick=${ignoreSecondClick} aria-busy=${isBusy} ...${attributes}>
    <${Refusal.Provider} value=${refusal}>${children}<//>
  </form>`;
}

/** Shows the refusal of the form around it, if that is about none of its fields. */
export function FormTrouble() {
  const refusal = useContext(Refusal);
  return html`<${Trouble} error=${refusal?.name === "" && refusal} />`;
}

/**
 * A labelled control: a select if it has `options`, a text area if it has `rows`, and otherwise an input.
 * @param {{label: string, name?: string, hint?: ComponentChildren, error?: string, options?: Option[],
 *   suggestions?: string[], initial?: string | number | null, children?: ComponentChildren,
 *   [attribute: string]: unknown}} props `children` stand beside the control.
 */
export function Field({ label, hint, error, options, suggestions, initial, children, ...attributes }) {
  const id = useId();
  const refusal = useContext(Refusal);
  const fault = error ?? (refusal && refusal.name === attributes.name ? refusal.message : undefined);
  const shared = { id, "aria-invalid": Boolean(fault), "aria-describedby": `${id}-about`, ...attributes };
  const chosen = `${attributes.value ?? initial ?? ""}`;
  // A value that the settings hold stays on show, even if it is no longer among the choices.
  const choices =
    options && (options.some(([value]) => value === chosen) || !chosen ? options : [...options, [chosen, chosen]]);
  const text = {
    dir: "auto",
    spellcheck: false,
    autocomplete: "off",
    ...(initial != null && { defaultValue: chosen }),
    ...shared,
  };
  const control = choices
    ? html`<select ...${shared}>
        ${choices.map(([value, name]) => html`<option key=${value} value=${value} selected=${value === chosen}>${name}</option>`)}
      </select>`
    : attributes.rows
      ? html`<textarea ...${text} />`
      : html`<input list=${suggestions && `${id}-list`} ...${text} />`;
  return html`<div class="field">
    <label for=${id}>${label}</label>
    <div class="row">${control}${children}</div>
    ${suggestions && html`<datalist id=${`${id}-list`}>${suggestions.map((value) => html`<option value=${value} />`)}</datalist>`}
    <div id=${`${id}-about`}>
      ${fault && html`<p class="trouble" role="alert">${sentence(fault)}</p>`} ${hint && html`<small>${hint}</small>`}
    </div>
  </div>`;
}

/** @param {{label: string, [attribute: string]: unknown}} props */
export function Toggle({ label, ...attributes }) {
  return html`<label class="toggle"
    ><input type="checkbox" role="switch" ...${attributes} /><span>${label}</span></label
  >`;
}

/**
 * Shows a form in a dialog, which closes once `save` has succeeded. Returns what `save` does, or undefined if the user
 * cancels.
 * @template Value
 * @param {string} title
 * @param {(values: Values) => Promise<Value>} save
 * @param {ComponentChildren} fields
 * @returns {Promise<Value | undefined>}
 */
export function editInDialog(title, save, fields) {
  return showDialog(
    (close) =>
      html`<${Dialog} title=${title} onClose=${() => close()}>
        <${Form} class="body" onSubmit=${async (/** @type {Values} */ values) => close(await save(values))}>
          ${fields}
          <${DialogActions} verb="Save" onCancel=${() => close()} />
        <//>
      <//>`,
  );
}

/** @param {{verb: string, onCancel: () => void}} props */
export function DialogActions({ verb, onCancel }) {
  const actions = useRef(/** @type {HTMLElement | null} */ (null));
  // A dialog would otherwise start on its close button.
  useEffect(() => {
    const form = actions.current?.closest("form");
    if (form?.contains(document.activeElement)) return;
    /** @type {HTMLElement | null | undefined} */ (form?.querySelector("input:not([readonly]), textarea"))?.focus();
  }, []);
  return html`<${FormTrouble} />
    <div class="row end" ref=${actions}>
      <${Button} onClick=${onCancel}>Cancel<//>
      <button class="primary">${verb}</button>
    </div>`;
}

/** @param {string | null} text A list as people type it, with commas or spaces. */
export function listOf(text) {
  return text?.split(/[\s,]+/).filter(Boolean) ?? [];
}
