// The inbox, and the ways to the tasks and the schedules.

import { api } from "../api.js";
import { useLive } from "../live.js";
import {
  ConfigTrouble,
  Entries,
  Entry,
  ListTrouble,
  Pager,
  RowButton,
  Section,
  shortTime,
  useListing,
} from "../settings/entry.js";
import { Button, Icon, ScreenHeader, html } from "../ui.js";
import { NotifyButton, useNotifications } from "./notifications.js";
import { ProposalRow } from "./proposals.js";
import { Schedules } from "./schedules.js";
import { TaskRow } from "./task.js";
import { Tasks } from "./tasks.js";

/** @import {Proposal} from "./proposals.js" */
/** @import {Delivery, Task} from "./task.js" */

/**
 * @typedef {{id: number, goal: string, error: string}} BrokenSchedule
 * @typedef {{count: number, config_error: string | null, tasks: Task[], has_more: boolean, unread: number[],
 *   undelivered: Delivery[], schedules: BrokenSchedule[], proposals?: Proposal[]}} InboxContents
 */

const PLACES = /** @type {const} */ ([
  ["inbox", "Inbox", "inbox"],
  ["tasks", "Tasks", "check"],
  ["schedules", "Schedules", "clock"],
]);

/** @param {{route: string[]}} props The sidebar's links. They are always on the page, so they also raise the notifications. */
export function InboxLinks({ route }) {
  const inbox = /** @type {InboxContents | undefined} */ (useLive("inbox").data);
  useNotifications(inbox);
  const count = inbox?.count ?? 0;
  return PLACES.map(
    ([id, label, icon]) =>
      html`<a class="place" href=${`#${id}`} aria-current=${route[0] === id ? "page" : null}>
        <${Icon} name=${icon} />${label}${id === "inbox" && count > 0 && html`<span class="count">${count}</span>`}
      </a>`,
  );
}

/** @param {{route: string[]}} props */
export function Inbox({ route }) {
  return html`<${route[0] === "tasks" ? Tasks : route[0] === "schedules" ? Schedules : Arrivals} />`;
}

/** @param {{id: number}} props The tasks that were started from a conversation. */
export function ConversationTasks({ id }) {
  const tasks = /** @type {Task[]} */ (useLive(`tasks/of/${id}`).data ?? []);
  return (
    tasks.length > 0 &&
    html`<section class="conversation-tasks" aria-label="Tasks of this conversation">
      <${Entries}>${tasks.map(taskRow)}<//>
    </section>`
  );
}

function Arrivals() {
  const listing = useListing();
  const { data, error } = useLive(`inbox?${listing.query}`);
  const inbox = /** @type {InboxContents | undefined} */ (data);
  /** @param {string} wanted */
  const proposals = (wanted) => inbox?.proposals?.filter(({ state }) => state === wanted).map(proposalRow) ?? [];
  const finished = [
    ...(inbox?.tasks.filter(({ state }) => state === "done").map(taskRow) ?? []),
    ...proposals("applied"),
  ];
  const needs = [
    ...proposals("waiting"),
    ...(inbox?.tasks.filter(({ state }) => state !== "done").map(taskRow) ?? []),
    ...(inbox?.undelivered.map(deliveryRow) ?? []),
    ...(inbox?.schedules.map(scheduleRow) ?? []),
  ];
  const readAll = () => api("inbox", { do: "read", ids: inbox?.unread }).then(() => listing.setPage(0));
  return html`<${ScreenHeader} title="Inbox">
      <${NotifyButton} />
      ${Boolean(inbox?.unread.length) && html`<${Button} onClick=${readAll}>Mark all as read<//>`}
    <//>
    <div class="scroller">
      <div class="column sections">
        <${ListTrouble} error=${error} />
        ${inbox?.config_error && html`<${ConfigTrouble} message=${inbox.config_error} />`}
        ${needs.length > 0 && html`<${Section} key="needs" title="Needs you"><${Entries}>${needs}<//><//>`}
        ${finished.length > 0 && html`<${Section} key="finished" title="Finished"><${Entries}>${finished}<//><//>`}
        ${
          inbox?.count === 0 &&
          finished.length === 0 &&
          html`<div class="all-clear">
            <${Icon} name="inbox" />
            <h2>Nothing needs you</h2>
            <p>
              Questions, failures and results of <a href="#tasks">tasks</a> and${" "}
              <a href="#schedules">schedules</a> arrive here.
            </p>
          </div>`
        }
        <${Pager} listing=${listing} hasMore=${inbox?.has_more} />
      </div>
    </div>`;
}

/** @param {Task} task */
function taskRow(task) {
  return html`<${TaskRow} key=${task.id} task=${task} />`;
}

/** @param {Proposal} proposal */
function proposalRow(proposal) {
  return html`<${ProposalRow} key=${`proposal ${proposal.id}`} proposal=${proposal} />`;
}

/** @param {Delivery} delivery */
function deliveryRow({ id, chat, created, text, error, is_given_up }) {
  /** @type {(verb: string, order: string) => unknown} */
  const button = (verb, order) =>
    html`<${RowButton}
      verb=${verb}
      name=${`the message to ${chat}`}
      onClick=${() => api("inbox", { do: order, id })}
    />`;
  return html`<${Entry}
    key=${`message ${id}`}
    title=${text}
    state=${["Not delivered", "bad"]}
    facts=${[`to ${chat}`, shortTime(created)]}
    errors=${[error]}
    actions=${html`${is_given_up && button("Resend", "resend")} ${button("Discard", "discard")}`}
  >
    <p class="note">
      Check the${" "}
      <a href="#settings/channels">channel</a>${is_given_up ? ", and then resend it." : ". It is sent once that works."}
    </p>
  <//>`;
}

/** @param {BrokenSchedule} schedule */
function scheduleRow({ id, goal, error }) {
  const title = html`<a href="#schedules">${goal}</a>`;
  return html`<${Entry}
    key=${`schedule ${id}`}
    title=${title}
    state=${["Needs mending", "bad"]}
    facts=${[`Schedule ${id}`]}
    errors=${[error]}
  />`;
}
