// The tabs that hold only single settings and files.

import { useLive } from "../live.js";
import { html } from "../ui.js";
import { ListTrouble, Section, faultLines } from "./entry.js";
import { Field } from "./form.js";
import { FileEditor, SecretSetting, Setting, SwitchSetting, useSettings } from "./setting.js";

/** @import {FieldEvent, ProfileFile} from "./setting.js" */

const THEMES = [
  ["", "As the system"],
  ["light", "Light"],
  ["dark", "Dark"],
];
const SEARCH_PROVIDERS = ["Tavily", "Brave", "SearXNG", "DuckDuckGo"].map((name) => [name.toLowerCase(), name]);

export function General() {
  const { data: settings, error } = useSettings();
  /** @param {FieldEvent} event */
  const setTheme = ({ currentTarget: { value } }) => {
    localStorage.setItem("theme", value);
    document.documentElement.dataset.theme = value;
  };
  return html`<${ListTrouble} error=${error} />
    ${
      Boolean(settings?.faults.length) &&
      html`<div class="notice">
        <strong>Some settings in config.toml cannot work</strong>
        ${faultLines(settings?.faults ?? []).map((line) => html`<p class="trouble">${line}</p>`)}
      </div>`
    }
    <${Section} title="General">
      ${
        settings &&
        html`<${Setting}
            settings=${settings}
            name="serve.workspace"
            label="Workspace"
            placeholder=${settings.workspace}
            hint="The folder that new conversations can read and, with your approval, change."
          />
          <${SwitchSetting}
            settings=${settings}
            name="think"
            label="Let the model reason before each step, which is slower"
          />`
      }
      <${Field} label="Theme" options=${THEMES} initial=${localStorage.getItem("theme")} onChange=${setTheme} />
    <//>`;
}

export function Web() {
  const { data: settings, error } = useSettings();
  return html`<${ListTrouble} error=${error} /> ${
      settings &&
      html`<${Section} title="Web">
        <${SwitchSetting}
          settings=${settings}
          name="web.off"
          isInverted
          label="Let the assistant search and read the web"
        />
        <${Setting}
          settings=${settings}
          name="web.provider"
          label="Search first with"
          options=${[["", "Whichever is set up"], ...SEARCH_PROVIDERS]}
          hint="DuckDuckGo needs no key, and is tried when the others fail."
        />
        <${SecretSetting} settings=${settings} name="web.tavily_key" label="Tavily key" />
        <${SecretSetting} settings=${settings} name="web.brave_key" label="Brave key" />
        <${Setting} settings=${settings} name="web.searxng_url" label="SearXNG address" />
        <${Setting}
          settings=${settings}
          name="web.allow"
          label="Private addresses that it may reach"
          placeholder="localhost:3000, nas.lan"
        />
      <//>`
    }`;
}

export function Identity() {
  const { data, error } = useLive("profile", ["home"]);
  const files = /** @type {ProfileFile[]} */ (data ?? []).filter(({ template }) => template);
  return html`<${ListTrouble} error=${error} />
    <${Section}
      title="Identity"
      note="These are part of every prompt, so keep them short. A file is saved when you leave it."
    >
      ${files.map((file) => html`<${FileEditor} key=${file.name} file=${file} />`)}
    <//>`;
}
