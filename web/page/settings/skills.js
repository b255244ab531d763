// Skills, which are sets of instructions that a message can call up.

import { api } from "../api.js";
import { useLive } from "../live.js";
import { Trouble, html, toast } from "../ui.js";
import { Entries, Entry, ListTrouble, RemoveButton, Section } from "./entry.js";
import { Field, Form, FormTrouble, Toggle } from "./form.js";

/** @import {Values} from "./form.js" */
/** @import {FieldEvent} from "./setting.js" */

/** @typedef {{name: string, description: string, is_enabled: boolean}} Skill */

export function Skills() {
  const { data, error } = useLive("skills", ["home"]);
  const found = /** @type {{skills: Skill[], faults: string[]} | undefined} */ (data);
  /** @param {Values} values */
  const install = async ({ source }) => {
    const { skipped } = await api("skills", { do: "install", source: source ?? "" });
    toast(skipped.join("\n") || "Installed", skipped.length > 0);
  };
  /** @param {Skill} skill */
  const row = ({ name, description, is_enabled }) => {
    /** @param {FieldEvent} event */
    const enable = (event) => api("skills", { do: "enable", name, is_enabled: event.currentTarget.checked });
    return html`<${Entry}
      key=${name}
      title=${name}
      facts=${[description]}
      actions=${html`<${Toggle} label="On" aria-label=${`Use ${name}`} checked=${is_enabled} onChange=${enable} />
        <${RemoveButton} name=${name} onRemove=${() => api("skills", { do: "remove", name })} />`}
    />`;
  };
  return html`<${ListTrouble} error=${error} />
    <${Section}
      title="Skills"
      note="A skill is a set of instructions. It is used when a message matches its name or description."
    >
      <${Form} onSubmit=${install}>
        <${Field} label="Skill to install" name="source" placeholder="A folder or a git URL" required
          ><button>Install</button><//
        >
        <${FormTrouble} />
      <//>
      ${found?.faults.map((fault) => html`<${Trouble} error=${fault} />`)}
      <${Entries} empty=${found && "There is none."}>${found?.skills.map(row)}<//>
    <//>`;
}
