// Webhooks, which start a goal when another program calls, and the hook programs.

import { api } from "../api.js";
import { LastRun } from "../inbox/task.js";
import { useLive } from "../live.js";
import { Button, Dialog, copy, html, showDialog } from "../ui.js";
import { AssignmentFields } from "./choices.js";
import {
  Entries,
  Entry,
  ListTrouble,
  RemoveButton,
  RowButton,
  Section,
  faultLines,
  shortTime,
  stateOfUse,
} from "./entry.js";
import { Field, Toggle, editInDialog } from "./form.js";

/** @import {Task} from "../inbox/task.js" */
/** @import {Fault, LatestUse} from "./entry.js" */
/** @import {Values} from "./form.js" */

/**
 * @typedef {{id: string, revision: string, goal: string, agent: string | null, to: string | null,
 *   per_minute: number | null, trusted: boolean, faults: Fault[], error: string | null, latest: LatestUse | null,
 *   last_run: Task | null}} Webhook
 */

export function Webhooks() {
  const { data, error } = useLive("webhooks");
  if (!data) return html`<${ListTrouble} error=${error} />`;
  const { webhooks, hooks } = /** @type {{webhooks: Webhook[], hooks: string[]}} */ (data);
  return html`<${ListTrouble} error=${error} />
    <${Section}
      title="Webhooks"
      note="A POST to a webhook starts its goal, with the body as input."
      action=${html`<${Button} onClick=${() => edit()}>Add a webhook<//>`}
    >
      <${Entries} empty="There is none.">${webhooks.map((it) => html`<${WebhookRow} key=${it.id} webhook=${it} />`)}<//>
    <//>
    <${Section}
      title="Hooks"
      note="The programs in the folder hooks of claw's home are told of each start, conversation and call."
    >
      <${Entries} empty="There is none.">${hooks.map((path) => html`<${Entry} title=${path} />`)}<//>
    <//>`;
}

/** @param {{webhook: Webhook}} props */
function WebhookRow({ webhook }) {
  const { id, revision, goal, agent, to, faults, error, latest, last_run } = webhook;
  const remove = () => api("webhooks", { do: "remove", id, revision });
  return html`<${Entry}
    title=${`/hooks/${id}`}
    facts=${[goal, agent, to, latest && `called ${shortTime(latest.time)}`]}
    state=${faults.length > 0 || error ? ["Needs mending", "bad"] : latest && stateOfUse(latest)}
    errors=${[...faultLines(faults), error, latest?.error]}
    actions=${html`<${RowButton} verb="Test" name=${id} onClick=${() => api("webhooks", { do: "test", id })} />
      <${RowButton} verb="Edit" name=${id} onClick=${() => edit(webhook)} />
      <${RemoveButton} name=${id} note="Calls to it are refused from then on." onRemove=${remove} />`}
  >
    <${LastRun} task=${last_run} />
  <//>`;
}

/**
 * Adds or edits a webhook. Nothing exists before the form is saved.
 * @param {Webhook} [old]
 */
async function edit(old) {
  /** @param {Values} values */
  const save = ({ id, goal, trusted, renews_key, ...values }) => {
    const switches = { trusted: Boolean(trusted), renews_key: Boolean(renews_key) };
    return api("webhooks", {
      do: "save",
      ...values,
      ...switches,
      id: id ?? "",
      goal: goal ?? "",
      revision: old?.revision,
    });
  };
  const saved = await editInDialog(
    old ? `Edit ${old.id}` : "Add a webhook",
    save,
    html`<${Field}
        label="ID"
        name="id"
        initial=${old?.id}
        readonly=${Boolean(old)}
        hint="Its address is /hooks/ID."
        required
      />
      <${Field} label="What to do" name="goal" rows="2" initial=${old?.goal} required />
      <${AssignmentFields} agent=${old?.agent} to=${old?.to} />
      <${Field}
        label="Most calls in a minute"
        name="per_minute"
        inputmode="numeric"
        initial=${old?.per_minute}
        placeholder="30"
      />
      <${Toggle} label="Only people whom I trust can write the body" name="trusted" defaultChecked=${old?.trusted} />
      ${old && html`<${Toggle} label="Replace its key with a new one" name="renews_key" />`}`,
  );
  if (saved?.key) await showKey(saved.key);
}

/** @param {string} key */
function showKey(key) {
  return showDialog(
    (close) =>
      html`<${Dialog} title="The webhook is saved" onClose=${() => close()}>
        <div class="body">
          <p>This is its key, which is shown only once.</p>
          <pre class="secret">${key}</pre>
          <p class="note">Send it as a Bearer token, or sign the body with it in X-Hub-Signature-256.</p>
          <div class="row end">
            <${Button} onClick=${() => copy(key)}>Copy<//>
            <${Button} class="primary" onClick=${() => close()}>Done<//>
          </div>
        </div>
      <//>`,
  );
}
