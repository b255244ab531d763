// The models: in the settings, and on the first screen while there is none.

import { api } from "./api.js";
import { button, fill, form, make, sentence } from "./dom.js";

/** @import {Model, Models} from "./api.js" */

const POLL_MILLISECONDS = 500;
/** One element serves both places, so that a pull can be watched from either. */
const progress = make("div", { className: "pull" });
/** @type {Models} */
export let models = { current: null, installed: [], catalog: [], advised: null, pull: null };
let timer = 0;

/** Raises `models` when they have changed, and goes on for as long as a pull does. */
export async function refreshModels() {
  /** @param {Models} state */
  const gist = (state) =>
    JSON.stringify([state.current, state.installed.map(({ name }) => name), state.advised, state.pull?.is_over]);
  const before = gist(models);
  models = await api("models");
  if (gist(models) !== before) dispatchEvent(new Event("models"));
  const { pull } = models;
  clearTimeout(timer);
  if (!pull || pull.is_over)
    return fill(progress, pull?.error && make("p", { className: "trouble", role: "alert" }, sentence(pull.error)));
  if (!progress.querySelector("progress"))
    fill(
      progress,
      make("p"),
      make("progress", { ariaLabel: "Download" }),
      button("Cancel", () => order("cancel")),
    );
  progress.children[0].textContent = `${pull.name}: ${pull.step}${pull.total ? `, ${size(pull.done)} of ${size(pull.total)}` : ""}`;
  Object.assign(progress.children[1], { value: pull.done / (pull.total || 1) });
  timer = setTimeout(refreshModels, POLL_MILLISECONDS);
}

export function modelsPanel() {
  const name = make("input", {
    placeholder: "Or a name, such as hf.co/OWNER/REPOSITORY",
    ariaLabel: "Model to download",
    required: true,
  });
  return [
    models.installed.length > 0 && make("h3", {}, "On this machine"),
    make("ul", { className: "list" }, ...models.installed.map(installed)),
    make("h3", {}, "Download"),
    progress,
    make(
      "ul",
      { className: "list" },
      ...models.catalog.map((model) => row(model, !model.fit?.error && pulling(model.name, "Download"))),
    ),
    form(() => order("pull", name.value), make("div", { className: "row" }, name, make("button", {}, "Download"))),
  ];
}

/** @param {() => unknown} showAll */
export function firstModel(showAll) {
  const own = models.installed.filter((model) => model.chats);
  const advised = models.catalog.find((model) => model.name === models.advised);
  return [
    make("h2", {}, "First, your assistant needs a model"),
    make("p", {}, "It runs on this machine, and needs no network once it is here."),
    make(
      "ul",
      { className: "list" },
      ...own.map(installed),
      !own.length && advised && row(advised, pulling(advised.name, "Download", "primary")),
    ),
    progress,
    button("See all models", showAll, "quiet"),
  ];
}

/** @param {Model} model */
function installed(model) {
  if (model.name === models.current) return row(model, make("span", { className: "badge" }, "In use"));
  return row(
    model,
    model.chats &&
      Object.assign(
        button("Use", () => order("use", model.name)),
        { ariaLabel: `Use ${model.name}` },
      ),
  );
}

/**
 * @param {string} name
 * @param {string} label
 */
function pulling(name, label, className = "") {
  return Object.assign(
    button(label, () => order("pull", name), className),
    { ariaLabel: `${label} ${name}` },
  );
}

/**
 * @param {Model} model
 * @param {import("./dom.js").Child} action
 */
function row({ name, bytes, chats, fit }, action) {
  const verdict = !chats
    ? "searches the memory by meaning"
    : (fit?.error ?? (fit?.bytes && `fits here, in ${size(fit.bytes)} of memory`));
  const facts = [bytes && size(bytes), verdict].filter(Boolean).join(" · ");
  return make("li", {}, make("div", { className: "grow" }, make("strong", {}, name), make("small", {}, facts)), action);
}

/** @param {string} verb */
async function order(verb, name = "") {
  await api("models", { do: verb, name });
  await refreshModels();
  progress.scrollIntoView({ block: "nearest" });
}

/** @param {number} bytes */
function size(bytes) {
  return bytes < 1e9 ? `${Math.round(bytes / 1e6)} MB` : `${(bytes / 1e9).toFixed(1)} GB`;
}
