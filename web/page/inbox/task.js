// One background task, with its state, its last error and what can be done next.

import { api } from "../api.js";
import { Prose } from "../chat/prose.js";
import { QuestionCard } from "../question.js";
import { Entry, RowButton, shortTime } from "../settings/entry.js";
import { IconButton, html, sentence } from "../ui.js";

/** @import {Question} from "../question.js" */
/** @import {State} from "../settings/entry.js" */

/**
 * @typedef {{id: number, chat: string, job: number | null, created: number, text: string, error: string | null,
 *   is_given_up: boolean}} Delivery
 * @typedef {{id: number, conversation: number, kind: string, state: string, is_over: boolean, is_unread: boolean,
 *   updated: number, goal: string, agent: string | null, answer: {text: string, html: string} | null,
 *   changes: string | null, error: string | null, next_try: number | null, retried_as: number | null,
 *   question: Question | null, delivery: Delivery | null}} Task
 */

/** @type {Record<string, State>} */
const STATES = {
  queued: ["Queued", "idle"],
  running: ["Running", "busy"],
  waiting: ["Needs your answer", "busy"],
  paused: ["Paused", "idle"],
  retrying: ["Failed, will try again", "bad"],
  blocked: ["Held up by the settings", "bad"],
  done: ["Done", "good"],
  failed: ["Failed", "bad"],
  cancelled: ["Cancelled", "idle"],
};
const KINDS = /** @type {Record<string, string>} */ ({
  message: "Conversation",
  task: "Task",
  schedule: "Scheduled run",
  heartbeat: "Heartbeat",
  boot: "Start",
  webhook: "Webhook call",
});

/**
 * @param {Task} task
 * @returns {State}
 */
export function stateOf({ state, delivery }) {
  return state === "done" && delivery?.error ? ["Done, not delivered", "bad"] : STATES[state];
}

/** @param {{task: Task}} props */
export function TaskRow({ task }) {
  const { id, conversation, kind, state, is_over, is_unread, answer, changes, error, question, delivery } = task;
  /** @type {(verb: string, order?: string) => unknown} */
  const button = (verb, order = verb.toLowerCase()) =>
    html`<${RowButton} verb=${verb} name=${`task ${id}`} onClick=${() => api("tasks", { do: order, id })} />`;
  const markRead = () => is_unread && api("inbox", { do: "read", ids: [id] });
  const isBackground = kind !== "message";
  const canRetry = ["failed", "cancelled"].includes(state) && !task.retried_as;
  return html`<${Entry}
    title=${html`<a href=${`#${conversation}`} onClick=${markRead}>${task.goal || "An image"}</a>`}
    state=${stateOf(task)}
    facts=${[
      isBackground ? `${KINDS[kind]} ${id}` : KINDS[kind],
      task.agent !== "main" && task.agent,
      shortTime(task.updated),
      task.retried_as && `tried again as task ${task.retried_as}`,
    ]}
    errors=${[error, delivery?.error && `not delivered to ${delivery.chat}: ${delivery.error}`]}
    actions=${
      isBackground &&
      html`${state === "retrying" && button("Try now", "retry")} ${canRetry && button("Try again", "retry")}
      ${!is_over && button(state === "paused" ? "Resume" : "Pause")} ${!is_over && button("Cancel")}
      ${is_unread && html`<${IconButton} icon="check" label=${`Mark task ${id} as read`} onClick=${markRead} />`}`
    }
  >
    ${
      state === "retrying" &&
      html`<p class="note">
        The next try is at ${shortTime(task.next_try ?? 0)}. Check the <a href="#settings/models">model</a> or its${" "}
        <a href="#settings/providers">provider</a>.
      </p>`
    }
    ${state === "blocked" && html`<p class="note">config.toml cannot be read. The <a href="#inbox">inbox</a> names the line.</p>`}
    ${answer && html`<${Prose} markup=${answer.html} />`} ${changes && html`<p class="note">${changes}</p>`}
    ${question && html`<${QuestionCard} key=${question.id} question=${question} />`}
  <//>`;
}

/**
 * One line on the latest run of a schedule or a webhook.
 * @param {{task: Task | null}} props
 */
export function LastRun({ task }) {
  if (!task) return null;
  const [label, tone] = stateOf(task);
  const error = task.error ?? task.delivery?.error;
  return html`<p class="note">
      <a href=${`#${task.conversation}`}>Last run</a>, ${shortTime(task.updated)}:
      <span class=${`state ${tone}`}>${label}</span>
    </p>
    ${error && html`<p class="trouble">${sentence(error)}</p>`}`;
}
