// The models on this machine and those that can be downloaded: in the settings, and on the first screen.

import { api } from "../api.js";
import { useLive } from "../live.js";
import { Button, byteSize, html, sentence } from "../ui.js";
import { Entries, Entry, ListTrouble, RemoveButton, RowButton, Section, useTest } from "./entry.js";
import { Field, Form, FormTrouble } from "./form.js";

/** @import {ApiError} from "../api.js" */
/** @import {Values} from "./form.js" */

/**
 * @typedef {{error?: string, bytes?: number}} Fit
 * @typedef {{name: string, bytes: number | null, kind: string, sees: boolean, fit?: Fit | null}} Model
 * @typedef {Model & {chats: boolean, is_whole: boolean, used_by: string[]}} InstalledModel
 * @typedef {{name: string, step: string, done: number, total: number, error: string | null, is_over: boolean}} Pull
 * @typedef {{current: string | null, installed: InstalledModel[], catalog: Model[], advised: string | null,
 *   pull: Pull | null}} ModelList
 */

const PURPOSES = /** @type {Record<string, string>} */ ({
  base: "only continues text",
  embedding: "searches by meaning",
  reranker: "ranks search results",
  speech: "turns speech into text",
});

function useModels() {
  return /** @type {{data: ModelList | undefined, error: ApiError | undefined}} */ (
    useLive("models", ["home", "server"])
  );
}

/** @type {(verb: string, name: string | null) => Promise<unknown>} */
const order = (verb, name) => api("models", { do: verb, name });

export function Models() {
  const { data, error } = useModels();
  // Each model's file is read for this, so it is asked for only when the models have changed.
  const names = data?.installed.map(({ name }) => name).join();
  const fits = useLive(names ? `models/fits?${new URLSearchParams({ names })}` : null, []).data ?? {};
  if (!data) return html`<${ListTrouble} error=${error} />`;
  const isRemote = data.current && !data.installed.some(({ name }) => name === data.current);
  return html`<${ListTrouble} error=${error} />
    <${Section} title="On this machine" note=${isRemote && `The model in use is ${data.current}.`}>
      <${Entries} empty="No model has been downloaded yet.">
        ${data.installed.map(
          (model) =>
            html`<${Installed}
              key=${model.name}
              model=${{ ...model, fit: fits[model.name] }}
              current=${data.current}
            />`,
        )}
      <//>
    <//>
    <${Section} title="Download">
      <${Download} pull=${data.pull} />
      <${Form} onSubmit=${(/** @type {Values} */ { name }) => order("pull", name)}>
        <${Field} label="Any model, by its name" name="name" placeholder="hf.co/OWNER/REPOSITORY" required
          ><button>Download</button><//
        >
        <${FormTrouble} />
      <//>
      <${Entries}
        >${data.catalog.map((model) => html`<${Offered} key=${model.name} model=${model} pull=${data.pull} />`)}<//
      >
    <//>`;
}

/** What a new user sees while no model is chosen. */
export function FirstModel() {
  const { data, error } = useModels();
  if (!data) return html`<${ListTrouble} error=${error} />`;
  const own = data.installed.filter(({ chats }) => chats);
  const advised = data.catalog.filter(({ name }) => own.length === 0 && name === data.advised);
  return html`<h2>First, your assistant needs a model</h2>
    <p>It runs on this machine, and needs no network once it is here.</p>
    <div class="first-model">
      <${Entries}>
        ${own.map((model) => html`<${Installed} key=${model.name} model=${model} current=${data.current} />`)}
        ${advised.map((model) => html`<${Offered} model=${model} pull=${data.pull} class="primary" />`)}
      <//>
      <${Download} pull=${data.pull} />
    </div>
    <p><a href="#settings/models">See all models</a>, or <a href="#settings/providers">use another server's</a></p>`;
}

/** @param {{model: InstalledModel, current: string | null}} props */
function Installed({ model, current }) {
  const { name, chats, is_whole, used_by } = model;
  const test = useTest(() => order("test", name));
  const remove = (/** @type {boolean} */ is_forced) => api("models", { do: "remove", name, is_forced });
  return html`<${Entry}
    title=${name}
    facts=${factsOf(model)}
    state=${is_whole ? (test.state ?? (name === current && ["In use", "good"])) : ["Damaged", "bad"]}
    errors=${[test.error, model.fit?.error, !is_whole && "a file is missing or cut short; download the model again"]}
    actions=${html`${!is_whole && html`<${RowButton} verb="Download" name=${name} onClick=${() => order("pull", name)} />`}
      ${chats && name !== current && html`<${RowButton} verb="Use" name=${name} onClick=${() => order("use", name)} />`}
      ${chats && html`<${RowButton} verb="Test" name=${name} onClick=${test.run} />`}
      <${RemoveButton} name=${name} usedBy=${used_by} note="Its files are deleted." onRemove=${remove} />`}
  />`;
}

/** @param {{model: Model, pull: Pull | null, class?: string}} props */
function Offered({ model, pull, class: className }) {
  const download = async () => {
    await order("pull", model.name);
    document.querySelector(".scroller")?.scrollTo(0, 0);
  };
  const isBusy = pull?.is_over === false;
  return html`<${Entry}
    title=${model.name}
    facts=${[...factsOf(model), model.fit?.error && "too large for this machine"]}
    actions=${
      !model.fit?.error &&
      html`<${RowButton}
        verb="Download"
        name=${model.name}
        class=${className}
        disabled=${isBusy}
        onClick=${download}
      />`
    }
  />`;
}

/** @param {{pull: Pull | null}} props */
function Download({ pull }) {
  if (!pull || (pull.is_over && !pull.error)) return null;
  const { name, step, done, total, error } = pull;
  return html`<div class="notice">
    <strong>${name}</strong>
    ${
      error
        ? html`<p class="trouble" role="alert">${sentence(error)}</p>`
        : html`<progress aria-label="Download" value=${total ? done / total : undefined} />
            <small>${sentence(step)}${total > 0 && `: ${byteSize(done)} of ${byteSize(total)}`}</small>`
    }
    <div class="row end">
      <${Button} onClick=${() => order("cancel", name)}>${error ? "Dismiss" : "Cancel the download"}<//>
      ${error && html`<${Button} onClick=${() => order("pull", name)}>Try again<//>`}
    </div>
  </div>`;
}

/** @param {Model} model */
function factsOf({ bytes, kind, sees, fit }) {
  return [
    bytes && byteSize(bytes),
    PURPOSES[kind],
    sees && "sees images",
    fit?.bytes && `needs ${byteSize(fit.bytes)} of memory`,
  ];
}
