// Other servers' models, and the advisor.

import { api } from "../api.js";
import { useLive } from "../live.js";
import { Button, html } from "../ui.js";
import { useModelNames } from "./choices.js";
import { Entries, Entry, ListTrouble, RemoveButton, RowButton, SearchBox, Section } from "./entry.js";
import { faultLines, shortTime, stateOfUse, useListing, useTest } from "./entry.js";
import { Field, Toggle, editInDialog } from "./form.js";
import { Setting, SwitchSetting, useSettings } from "./setting.js";

/** @import {Fault, LatestUse} from "./entry.js" */
/** @import {Values} from "./form.js" */

/**
 * @typedef {{id: string, revision: string, url: string | null, has_key: boolean, key_env: string | null,
 *   api: string | null, ctx: number | null, faults: Fault[], used_by: string[], latest: LatestUse | null}} Provider
 */

const APIS = [
  ["", "The usual one"],
  ["openai", "OpenAI"],
  ["anthropic", "Anthropic"],
  ["ollama", "ollama"],
];
const PLANS = [
  ["complex", "For complex goals"],
  ["always", "Always"],
  ["never", "Never"],
];
/** A provider with more models than this gets a search box. */
const SHOWN_MODELS = 12;

export function Providers() {
  const { data, error } = useLive("providers", ["home", "server"]);
  const current = useLive("models", ["home"]).data?.current;
  const settings = useSettings().data;
  const models = useModelNames();
  if (!data) return html`<${ListTrouble} error=${error} />`;
  const providers = /** @type {Provider[]} */ (data.providers);
  return html`<${ListTrouble} error=${error} />
    <${Section}
      title="Providers"
      note="Other servers' models. Your messages, notes and what tools read go to the one that you use."
      action=${html`<${Button} onClick=${() => edit(data.known)}>Add a provider<//>`}
    >
      <${Entries} empty="There is none. Everything runs on this machine.">
        ${providers.map((it) => html`<${ProviderRow} key=${it.id + it.revision} provider=${it} current=${current} />`)}
      <//>
    <//>
    ${
      settings &&
      html`<${Section}
        title="Advisor"
        note="A second model that plans ahead. It sees the goal, the list of files and the latest results."
      >
        <${Setting}
          settings=${settings}
          name="advisor.model"
          label="Advisor's model"
          suggestions=${models}
          hint="Such as provider/model. Empty means off."
        />
        <${Setting} settings=${settings} name="advisor.plan" label="It plans ahead" options=${PLANS} />
        <${SwitchSetting} settings=${settings} name="advisor.rescue" label="It helps when a run is stuck" />
      <//>`
    }`;
}

/** @param {{provider: Provider, current?: string}} props */
function ProviderRow({ provider, current }) {
  const { id, revision, url, has_key, faults, used_by, latest } = provider;
  const test = useTest(() => /** @type {Promise<string[]>} */ (api("providers", { do: "test", id })));
  const remove = (/** @type {boolean} */ is_forced) => api("providers", { do: "remove", id, revision, is_forced });
  return html`<${Entry}
    title=${id}
    facts=${[url, has_key && "has a key", latest && `tried ${shortTime(latest.time)}`]}
    state=${test.isRunning ? test.state : faults.length > 0 ? ["Not working", "bad"] : stateOfUse(latest)}
    errors=${[...faultLines(faults), latest?.error]}
    actions=${html`<${RowButton} verb="Show models" name=${`of ${id}`} onClick=${test.run} />
      <${RowButton} verb="Edit" name=${id} onClick=${() => edit([], provider)} />
      <${RemoveButton} name=${id} usedBy=${used_by} note="Its address and key are deleted." onRemove=${remove} />`}
  >
    ${latest?.error && html`<p class="note">Check its address and key with Edit. Show models tries it again.</p>`}
    ${test.value && html`<${ProviderModels} names=${test.value} current=${current} />`}
  <//>`;
}

/** @param {{names: string[], current?: string}} props */
function ProviderModels({ names, current }) {
  const listing = useListing();
  const found = names.filter((name) => name.toLowerCase().includes(listing.search.trim().toLowerCase()));
  /** @param {string} name */
  const row = (name) =>
    html`<${Entry}
      key=${name}
      title=${name}
      state=${name === current && ["In use", "good"]}
      actions=${name !== current && html`<${RowButton} verb="Use" name=${name} onClick=${() => api("models", { do: "use", name })} />`}
    />`;
  return html`<div class="nested">
    ${names.length > SHOWN_MODELS && html`<${SearchBox} label="Search the models" listing=${listing} />`}
    <${Entries} empty="No model is listed.">${found.slice(0, SHOWN_MODELS).map(row)}<//>
    ${found.length > SHOWN_MODELS && html`<small>A search finds the other ${found.length - SHOWN_MODELS}.</small>`}
  </div>`;
}

/**
 * Adds or edits a provider, and then tries it.
 * @param {string[]} known The names of the providers whose address claw knows.
 * @param {Provider} [old]
 */
async function edit(known, old) {
  /** @param {Values} values */
  const save = async ({ id, drops_key, ...values }) => {
    await api("providers", {
      do: "save",
      ...values,
      id: id ?? "",
      key: values.key ?? (drops_key && ""),
      revision: old?.revision,
    });
    return id?.toLowerCase();
  };
  const id = await editInDialog(
    old ? `Edit ${old.id}` : "Add a provider",
    save,
    html`<${Field} label="Name" name="id" initial=${old?.id} readonly=${Boolean(old)} suggestions=${known} required />
      <${Field}
        label="Address"
        name="url"
        initial=${old?.url}
        hint=${!old && `None is needed for ${known.join(", ")}.`}
      />
      <${Field}
        label="Key"
        name="key"
        type="password"
        placeholder=${old?.has_key ? "Stored. Type a new one to replace it" : ""}
      />
      ${old?.has_key && html`<${Toggle} label="Delete the stored key" name="drops_key" />`}
      <details class="more">
        <summary>More</summary>
        <${Field} label="Environment variable with the key" name="key_env" initial=${old?.key_env} />
        <${Field} label="API" name="api" options=${APIS} initial=${old?.api} />
        <${Field} label="Context window, in tokens" name="ctx" inputmode="numeric" initial=${old?.ctx} />
      </details>`,
  );
  // The provider's row shows how the test went.
  if (id) await Promise.allSettled([api("providers", { do: "test", id })]);
}
