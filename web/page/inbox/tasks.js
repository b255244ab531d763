// The screen of all background tasks, where one can also be started.

import { useState } from "preact/hooks";
import { api } from "../api.js";
import { useLive } from "../live.js";
import { AssignmentFields } from "../settings/choices.js";
import { Entries, ListTrouble, Pager, SearchBox, Section, useListing } from "../settings/entry.js";
import { Field, Form, FormTrouble } from "../settings/form.js";
import { ScreenHeader, html } from "../ui.js";
import { TaskRow } from "./task.js";

/** @import {Values} from "../settings/form.js" */
/** @import {FieldEvent} from "../settings/setting.js" */
/** @import {Task} from "./task.js" */

/** Where the words of a task that has not been started outlast a change of screen and a reload. */
const DRAFT = "task-draft";

export function Tasks() {
  const listing = useListing();
  const { data, error } = useLive(`tasks?${listing.query}`);
  const tasks = /** @type {Task[]} */ (data?.tasks ?? []);
  return html`<${ScreenHeader} title="Tasks" />
    <div class="scroller">
      <div class="column sections">
        <${NewTask} />
        <${Section}>
          <${ListTrouble} error=${error} />
          ${(tasks.length > 0 || listing.search) && html`<${SearchBox} label="Search the tasks" listing=${listing} />`}
          <${Entries} empty=${data && (listing.search ? "Nothing matches." : "There is no task yet.")}>
            ${tasks.map((task) => html`<${TaskRow} key=${task.id} task=${task} />`)}
          <//>
          <${Pager} listing=${listing} hasMore=${data?.has_more} />
        <//>
      </div>
    </div>`;
}

function NewTask() {
  const [goal, setGoal] = useState(sessionStorage.getItem(DRAFT) ?? "");
  /** @param {string} text */
  const keep = (text) => (sessionStorage.setItem(DRAFT, text), setGoal(text));
  /** @param {Values} values */
  const start = async (values) => {
    await api("tasks", { do: "start", ...values, goal: values.goal ?? "" });
    if (sessionStorage.getItem(DRAFT)?.trim() === values.goal) keep("");
  };
  return html`<${Form} class="section" onSubmit=${start}>
    <${Field}
      label="New task"
      name="goal"
      value=${goal}
      onInput=${(/** @type {FieldEvent} */ event) => keep(event.currentTarget.value)}
      placeholder="Something to do while you are away"
      hint="Your own messages go first. What a task may not do by itself waits for you in the inbox."
      required
    >
      <button class="primary">Start</button>
    <//>
    <div class="pair"><${AssignmentFields} /></div>
    <${FormTrouble} />
  <//>`;
}
