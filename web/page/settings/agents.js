// The named agents, with their tools and what they may do unattended.

import { api } from "../api.js";
import { useLive } from "../live.js";
import { Button, html } from "../ui.js";
import { useChannelOptions, useModelNames } from "./choices.js";
import { Entries, Entry, ListTrouble, RemoveButton, RowButton, Section, faultLines, useTest } from "./entry.js";
import { Field, Toggle, editInDialog, listOf } from "./form.js";

/** @import {Fault} from "./entry.js" */
/** @import {Values} from "./form.js" */

/**
 * @typedef {{id: string, description: string | null, workspace: string | null, model: string | null, tools: string,
 *   approve: string, deny: string[], spawn: string[], web?: boolean,
 *   schedule: {when: string, goal: string, zone: string | null, to: string | null} | null}} Agent
 * @typedef {{entry: Agent, revision: string, faults: Fault[], used_by: string[]}} ListedAgent
 */

const TOOLS = [
  ["full", "All"],
  ["coding", "Files and commands"],
  ["web", "Reading, the web and the memory"],
  ["minimal", "Reading only"],
];
const APPROVALS = [
  ["nothing", "Nothing"],
  ["changes", "Changes to files"],
  ["commands", "Changes and commands"],
];

export function Agents() {
  const { data, error } = useLive("agents", ["home", "database"]);
  const agents = /** @type {ListedAgent[]} */ (data ?? []);
  return html`<${ListTrouble} error=${error} />
    <${Section}
      title="Agents"
      note="A task, a schedule or a channel can run as an agent, with its own folder, model and limits."
      action=${html`<${Button} onClick=${() => edit()}>Add an agent<//>`}
    >
      <${Entries}
        >${agents.map((agent) => html`<${AgentRow} key=${agent.entry.id + agent.revision} agent=${agent} />`)}<//
      >
    <//>`;
}

/** @param {{agent: ListedAgent}} props */
function AgentRow({ agent }) {
  const { entry, revision, faults, used_by } = agent;
  const { id, description, tools, approve, model, workspace } = entry;
  const test = useTest(() => api("agents", { do: "test", id }));
  const remove = (/** @type {boolean} */ is_forced) => api("agents", { do: "remove", id, revision, is_forced });
  return html`<${Entry}
    title=${id}
    facts=${[description, `${tools} tools`, approve === "nothing" ? "asks first" : `needs no approval for ${approve}`, model, workspace]}
    state=${faults.length > 0 ? ["Needs mending", "bad"] : test.state}
    errors=${faults.length > 0 ? faultLines(faults) : [test.error]}
    actions=${html`<${RowButton} verb="Test" name=${id} onClick=${test.run} />
      <${RowButton} verb="Edit" name=${id} onClick=${() => edit(agent)} />
      ${id.toLowerCase() !== "main" && html`<${RemoveButton} name=${id} usedBy=${used_by} onRemove=${remove} />`}`}
  />`;
}

/** @param {ListedAgent} [old] What the form has no field for is kept. */
function edit(old) {
  /** @param {Values} values */
  const save = ({ id, description, workspace, model, tools, approve, web, deny, spawn, ...rest }) => {
    const { "schedule.when": when, "schedule.goal": goal, "schedule.zone": zone, "schedule.to": to } = rest;
    const schedule = when || goal ? { when: when ?? "", goal: goal ?? "", zone, to } : null;
    const lists = { deny: listOf(deny), spawn: listOf(spawn) };
    const entry = {
      ...old?.entry,
      id: id ?? "",
      description,
      workspace,
      model,
      tools,
      approve,
      web: Boolean(web),
      schedule,
      ...lists,
    };
    return api("agents", { do: "save", entry, revision: old?.revision });
  };
  return editInDialog(
    old ? `Edit ${old.entry.id}` : "Add an agent",
    save,
    html`<${AgentFields} agent=${old?.entry} />`,
  );
}

/** @param {{agent?: Agent}} props */
function AgentFields({ agent }) {
  const schedule = agent?.schedule;
  const zone = schedule ? schedule.zone : Intl.DateTimeFormat().resolvedOptions().timeZone;
  return html`<${Field} label="ID" name="id" initial=${agent?.id} readonly=${Boolean(agent)} required />
    <${Field} label="Description" name="description" initial=${agent?.description} hint="The model is told this." />
    <${Field} label="Workspace" name="workspace" initial=${agent?.workspace} placeholder="The usual one" />
    <${Field}
      label="Model"
      name="model"
      initial=${agent?.model}
      suggestions=${useModelNames()}
      placeholder="The one in use"
    />
    <${Field} label="Tools" name="tools" options=${TOOLS} initial=${agent?.tools} />
    <${Field}
      label="Denied tools"
      name="deny"
      initial=${agent?.deny.join(", ")}
      placeholder="shell_run, file_delete*"
    />
    <${Field}
      label="Needs no approval for"
      name="approve"
      options=${APPROVALS}
      initial=${agent?.approve}
      hint="This also holds while you are away."
    />
    <details class="more" open=${Boolean(schedule)}>
      <summary>More</summary>
      <${Toggle}
        label="May send its own searches and addresses to the web unasked"
        name="web"
        defaultChecked=${agent?.web}
      />
      <${Field} label="Agents that it may start" name="spawn" initial=${agent?.spawn.join(", ")} />
      <${Field}
        label="Its own schedule"
        name="schedule.when"
        initial=${schedule?.when}
        placeholder="fridays at 16:00"
      />
      <${Field} label="What it does then" name="schedule.goal" initial=${schedule?.goal} />
      <${Field} label="Time zone" name="schedule.zone" initial=${zone} />
      <${Field} label="Results go to" name="schedule.to" options=${useChannelOptions()} initial=${schedule?.to} />
    </details>`;
}
