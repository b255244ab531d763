// Tasks and schedules: their panels, and the tasks under a conversation.

import { api } from "./api.js";
import { change, faults, field, fileEditor, folded, item, removal, select, settings } from "./controls.js";
import { button, form, make, sentence, toast } from "./dom.js";
import { questionCard } from "./turn.js";

/** @import {File, Task} from "./api.js" */

const POLL_MILLISECONDS = 1000;
const timers = /** @type {WeakMap<Element, number>} */ (new WeakMap());

/**
 * Keeps a list up to date for as long as it is on the page. A row that has not changed stays, with what is typed in it.
 * @param {HTMLElement} list
 * @param {Task[]} tasks
 * @param {() => Promise<Task[]>} load
 */
export function followTasks(list, tasks, load, endsWithThem = false) {
  const refresh = async () => {
    const timer = timers.get(list);
    const latest =
      list.checkVisibility() || list.parentElement?.checkVisibility() ? await load().catch(() => tasks) : null;
    if (latest && timers.get(list) === timer) followTasks(list, latest, load, endsWithThem);
  };
  const old = new Map([...list.children].map((row) => [row.getAttribute("data-state"), row]));
  const rows = tasks.map((task) => old.get(JSON.stringify(task)) ?? taskRow(task, refresh));
  for (const row of old.values()) if (!rows.includes(row)) row.remove();
  rows.forEach((row, at) => list.children[at] === row || list.insertBefore(row, list.children[at] ?? null));
  clearTimeout(timers.get(list));
  timers.set(
    list,
    setTimeout(endsWithThem && tasks.every((task) => task.is_over) ? () => {} : refresh, POLL_MILLISECONDS),
  );
}

/**
 * @param {Task} task
 * @param {() => unknown} refresh
 */
function taskRow(task, refresh) {
  const { id, conversation, kind, state, goal, result, question, is_over } = task;
  /** @param {string} verb */
  const order = (verb) =>
    Object.assign(
      button(sentence(verb), () => api("tasks", { do: verb, id }).then(refresh)),
      { ariaLabel: `${sentence(verb)} task ${id}` },
    );
  const onclick = () => document.querySelector("dialog")?.close();
  const row = item(
    goal,
    `${sentence(kind)} ${id} · ${state}`,
    make("a", { href: `#${conversation}`, ariaLabel: `Journal of task ${id}`, onclick }, "Journal"),
    !is_over && order(state === "paused" ? "resume" : "pause"),
    !is_over && order("cancel"),
    result &&
      make(
        "p",
        { className: state === "done" ? "" : "trouble" },
        result.length > 600 ? `${result.slice(0, 600)}…` : result,
      ),
    question && questionCard(question, ({ id }, answer) => api("approval", { id, answer }).then(refresh)),
  );
  row.setAttribute("data-state", JSON.stringify(task));
  return Object.assign(row, { className: "task" });
}

/** The fields that say who works, and where the result goes. */
export async function assignment() {
  const [agents, channels] = /** @type {[{id: string}[], {service: string, is_on: boolean}[]]} */ (
    await Promise.all([api("agents"), api("channels")])
  );
  const agent = select(agents.map(({ id }) => id));
  const to = select(["This page", ...channels.filter(({ is_on }) => is_on).map(({ service }) => service)]);
  return {
    agentField: agents.length > 1 && field("Agent", agent),
    toField: to.length > 1 && field("Results go to", to),
    values: () => ({ agent: agent.value, to: to.selectedIndex ? to.value : null }),
  };
}

export async function tasks() {
  const [list, { agentField, values }] = [make("ul", { className: "list" }), await assignment()];
  const goal = make("input", {
    placeholder: "Something to do while you are away",
    ariaLabel: "New task",
    required: true,
  });
  followTasks(list, await api("tasks"), () => api("tasks"));
  return [
    make(
      "p",
      { className: "note" },
      "Your own messages go first. What a task's agent may not do by itself waits for you here.",
    ),
    form(
      () => change("tasks", { do: "start", goal: goal.value, agent: values().agent }),
      agentField,
      make("div", { className: "row" }, goal, make("button", {}, "Start")),
    ),
    list,
  ];
}

export async function schedules() {
  const [found, files, { text }, { agentField, toField, values }] = await Promise.all([
    api("schedules"),
    api("profile"),
    settings(),
    assignment(),
  ]);
  const [when, goal] = [
    make("input", { required: true, placeholder: "every day at 08:30" }),
    make("input", { required: true }),
  ];
  const zone = make("input", { value: Intl.DateTimeFormat().resolvedOptions().timeZone });
  /** @param {{id: number, goal: string, when: string, next: string, to: string | null, is_paused: boolean, is_declared: boolean}} schedule */
  const row = ({ id, goal, when, next, to, is_paused, is_declared }) =>
    item(
      goal,
      [when, next, to].filter(Boolean).join(" · "),
      button("Run now", () => api("schedules", { do: "run", id }).then(() => toast("It runs now, among the tasks"))),
      button(is_paused ? "Resume" : "Pause", () => change("schedules", { do: is_paused ? "resume" : "pause", id })),
      !is_declared && removal(goal, () => change("schedules", { do: "remove", id })),
    );
  /** @type {(name: string, hint: string) => HTMLElement} */
  const routine = (name, hint) =>
    fileEditor(
      files.find((/** @type {File} */ file) => file.name === name),
      hint,
    );
  return [
    ...faults(found.fault ? [found.fault] : []),
    make("ul", { className: "list" }, ...found.schedules.map(row)),
    form(
      () =>
        change("schedules", { do: "add", when: when.value, goal: goal.value, zone: zone.value || null, ...values() }),
      field("What to do", goal),
      field("When", when, "Such as: weekdays at 7am, every 2 hours, tomorrow at 17:00, or five cron fields."),
      field("Time zone", zone),
      agentField,
      toField,
      make("button", { className: "primary" }, "Add schedule"),
    ),
    folded(
      "Heartbeat and start",
      routine("HEARTBEAT.md", "What to check again and again. You hear of it only when there is something to say."),
      text("Every", "heartbeat.every"),
      text("Within these hours", "heartbeat.hours"),
      text("Channel for its news", "heartbeat.to", "telegram, discord or whatsapp"),
      routine("BOOT.md", "What to do each time that the server starts."),
    ),
  ];
}
