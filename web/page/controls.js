// The controls that the panels of the settings are made of.

import { api } from "./api.js";
import { ask, iconButton, make, sentence, toast } from "./dom.js";

/** @import {Child} from "./dom.js" */

/**
 * Has the open panel drawn anew afterwards.
 * @param {string} path
 * @param {object} body
 */
export async function change(path, body) {
  const answer = await api(path, body);
  dispatchEvent(new Event("panel"));
  return answer;
}

/** The values, and fields that save them. */
export async function settings() {
  const { values } = await api("settings");
  /** @type {(label: string, key: string, hint?: string) => HTMLElement} */
  const text = (label, key, hint) =>
    field(
      label,
      line(values[key] ?? "", (value) => set(key, value)),
      hint,
    );
  /** @type {(label: string, key: string) => HTMLElement} */
  const secret = (label, key) => {
    /** @param {string} value */
    const save = async (value) => (
      await set(key, value),
      row.replaceWith(((values[key] = value !== ""), secret(label, key)))
    );
    const input = line("", (value) => value && save(value), values[key] ? "Stored" : "");
    Object.assign(input, { type: "password", autocomplete: "off", name: key });
    const row = field(
      label,
      make("div", { className: "row" }, input, values[key] && iconButton("bin", `Delete the ${label}`, () => save(""))),
    );
    return row;
  };
  return { values, text, secret };
}

/** @param {import("./api.js").File} file */
export function fileEditor(file, hint = "") {
  const area = make("textarea", { value: file.text || file.template, spellcheck: false, className: "source" });
  area.onchange = async () => {
    await api("profile", { name: file.name, text: area.value, was: file.text });
    file.text = area.value;
    toast("Saved");
  };
  return field(file.name, area, hint);
}

/** @param {string[]} values The first is chosen. */
export function select(values) {
  return make("select", {}, ...values.map((value) => new Option(value)));
}

/**
 * A form that is out of the way until it is wanted.
 * @param {string} title
 * @param {...Child} content
 */
export function folded(title, ...content) {
  return make("details", { className: "more" }, make("summary", {}, title), make("div", {}, ...content));
}

/**
 * @param {string} key
 * @param {unknown} value
 */
export async function set(key, value) {
  await api("settings", { key, value: value === "" ? null : value });
  toast("Saved");
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export function field(label, control, hint = "") {
  return make("label", { className: "field" }, make("span", {}, label), control, hint && make("small", {}, hint));
}

/**
 * @param {string} label
 * @param {boolean} checked
 * @param {(checked: boolean) => unknown} save
 */
export function toggle(label, checked, save) {
  const box = make("input", { type: "checkbox", role: "switch", checked, onchange: () => save(box.checked) });
  return make("label", { className: "toggle" }, box, label);
}

/**
 * @param {string} value
 * @param {(value: string) => unknown} save
 */
export function line(value, save, placeholder = "") {
  const input = make("input", { value, placeholder, spellcheck: false, onchange: () => save(input.value.trim()) });
  return input;
}

/**
 * @param {string} value
 * @param {string[]} labels The first stands for none.
 * @param {(value: string) => unknown} save
 */
export function choice(value, labels, save) {
  const options = labels.map((label, index) => new Option(label, index ? label.toLowerCase() : ""));
  const select = make("select", { onchange: () => save(select.value) }, ...options);
  return Object.assign(select, { value });
}

/**
 * @param {string} title
 * @param {string} text
 * @param {...Child} controls
 */
export function item(title, text, ...controls) {
  return make(
    "li",
    {},
    make("div", { className: "grow" }, make("span", {}, title), make("small", {}, text)),
    ...controls,
  );
}

/**
 * @param {string} name
 * @param {() => unknown} remove
 */
export function removal(name, remove) {
  return iconButton(
    "bin",
    `Delete ${name}`,
    async () => (await ask("Delete this for good?", "Delete", make("p", {}, name))) && remove(),
  );
}

/** @param {string[]} all */
export function faults(all) {
  return all.map((fault) => make("p", { className: "trouble" }, sentence(fault)));
}
