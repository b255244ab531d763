// The notes that the assistant remembers.

import { useState } from "preact/hooks";
import { api } from "../api.js";
import { useLive } from "../live.js";
import { Trouble, html } from "../ui.js";
import { Entries, Entry, ListTrouble, Pager, RemoveButton, SearchBox, Section, useListing } from "./entry.js";
import { Field, Form, FormTrouble } from "./form.js";

/** @import {Values} from "./form.js" */

/** @typedef {{notes: {id: number, path: string, text: string}[], count: number, has_more: boolean, faults: string[]}} Notes */

export function Memory() {
  const listing = useListing();
  const { data, error } = useLive(`memory?${listing.query}`, ["home"]);
  const found = /** @type {Notes | undefined} */ (data);
  const [text, setText] = useState("");
  /** @param {Values} values */
  const add = async (values) => {
    await api("memory", { do: "add", text: values.text ?? "" });
    setText((now) => (now === text ? "" : now));
  };
  /** @param {Notes["notes"][number]} note */
  const row = ({ id, path, text }) =>
    html`<${Entry}
      key=${id}
      title=${text}
      facts=${[path]}
      actions=${html`<${RemoveButton} name=${`“${text.slice(0, 60)}”`} onRemove=${() => api("memory", { do: "forget", id })} />`}
    />`;
  return html`<${ListTrouble} error=${error} />
    <${Section} title="Memory" note="The assistant recalls the notes that bear on a message.">
      <${Form} onSubmit=${add}>
        <${Field}
          label="New note"
          name="text"
          value=${text}
          onInput=${(/** @type {any} */ event) => setText(event.target.value)}
          required
        >
          <button>Add</button>
        <//>
        <${FormTrouble} />
      <//>
      <${SearchBox} label="Search the memory" listing=${listing} />
      ${found?.faults.map((fault) => html`<${Trouble} error=${fault} />`)}
      <${Entries} empty=${found && (listing.search ? "Nothing matches." : "There is no note yet.")}
        >${found?.notes.map(row)}<//
      >
      <${Pager} listing=${listing} hasMore=${found?.has_more} />
    <//>`;
}
