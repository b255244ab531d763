// The dialogs in which a conversation's folder and model are chosen.

import { useState } from "preact/hooks";
import { api } from "../api.js";
import { useLive } from "../live.js";
import { Button, Dialog, Icon, Trouble, html, showDialog } from "../ui.js";

/** @typedef {(value: string | null) => Promise<unknown>} Save */

/**
 * @param {string} folder
 * @param {Save} save
 */
export function chooseFolder(folder, save) {
  return showDialog((close) => html`<${FolderPicker} start=${folder} save=${save} close=${close} />`);
}

/**
 * @param {import("./types.js").Models} models
 * @param {string | null} model
 * @param {Save} save
 */
export function chooseModel(models, model, save) {
  return showDialog((close) => html`<${ModelPicker} models=${models} model=${model} save=${save} close=${close} />`);
}

/**
 * Returns a function that saves and then closes the dialog, and the error if that fails.
 * @param {Save} save
 * @param {() => void} close
 */
function useSaving(save, close) {
  const [error, setError] = useState(/** @type {Error | null} */ (null));
  return { error, submit: (/** @type {string | null} */ value) => save(value).then(() => close(), setError) };
}

/** @param {{start: string, save: Save, close: () => void}} props */
function FolderPicker({ start, save, close }) {
  const [typed, setTyped] = useState(start);
  /** @param {string | null} path */
  const listing = (path) => `folder?path=${encodeURIComponent(path ?? "")}`;
  const { data: folder, error: unlisted } = useLive(listing(typed), []);
  const { data: known } = useLive("folders", []);
  const { error, submit } = useSaving(async (path) => save((await api(listing(path))).path), close);
  /** @type {(path: string, label: string, icon: string) => unknown} */
  const place = (path, label, icon) =>
    html`<li>
      <${Button} class="quiet" onClick=${() => setTyped(path)}>
        <${Icon} name=${icon} /><span class="clipped">${label}</span>
      <//>
    </li>`;
  /** @type {{name: string, is_folder: boolean}[]} */
  const entries = unlisted ? [] : (folder?.entries ?? []);
  const recent = [...new Set(known ? [known.usual, ...known.recent] : [])].filter((path) => path !== start);
  return html`<${Dialog} title="Folder of this conversation" onClose=${close}>
    <form class="body" onSubmit=${(/** @type {Event} */ event) => (event.preventDefault(), submit(typed))}>
      <label class="field">
        <span>Path</span>
        <input
          value=${typed}
          spellcheck=${false}
          onInput=${(/** @type {any} */ event) => setTyped(event.currentTarget.value)}
        />
        <small>The model can read what is in this folder, and change it with your approval.</small>
      </label>
      <${Trouble} error=${error} />
      <ul class="options framed" aria-label="Folders">
        ${!unlisted && folder?.parent && place(folder.parent, "Up", "left")}
        ${entries
          .filter((entry) => entry.is_folder)
          .map(({ name }) => place(`${folder.path.replace(/\/$/, "")}/${name}`, name, "folder"))}
      </ul>
      ${
        recent.length > 0 &&
        html`<ul class="options" aria-label="Recent folders">
          ${recent.map((path) => place(path, path, "clock"))}
        </ul>`
      }
      <div class="row end">
        <${Button} onClick=${close}>Cancel<//>
        <button class="primary">Use this folder</button>
      </div>
    </form>
  <//>`;
}

/** @param {{models: import("./types.js").Models, model: string | null, save: Save, close: () => void}} props */
function ModelPicker({ models, model, save, close }) {
  const { error, submit } = useSaving(
    async (name) => save(name && (await api(`model?name=${encodeURIComponent(name)}`)).name),
    close,
  );
  const installed = models.installed.filter(({ chats }) => chats).map(({ name }) => name);
  /** @param {string | null} name */
  const option = (name) =>
    html`<li>
      <${Button} class="quiet" aria-pressed=${name === model} onClick=${() => submit(name)}>
        <span class="grow clipped">${name ?? `The default${models.current ? `, now ${models.current}` : ""}`}</span>
        ${name === model && html`<${Icon} name="check" />`}
      <//>
    </li>`;
  /** @param {SubmitEvent & {currentTarget: HTMLFormElement}} event */
  const submitTyped = (event) => (event.preventDefault(), submit(`${new FormData(event.currentTarget).get("name")}`));
  return html`<${Dialog} title="Model of this conversation" onClose=${close}>
    <div class="body">
      <ul class="options">
        ${[...new Set([null, ...installed, model])].map(option)}
      </ul>
      <form class="row" onSubmit=${submitTyped}>
        <input name="name" required aria-label="A provider's model" placeholder="Or a provider's: PROVIDER/MODEL" />
        <button>Use</button>
      </form>
      <${Trouble} error=${error} />
      <a href="#settings/models" onClick=${close}>Download models, or change the default</a>
    </div>
  <//>`;
}
