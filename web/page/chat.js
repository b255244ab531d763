// The open conversation. The server holds its state, so a reload loses nothing.

import { api, events, request } from "./api.js";
import { followTasks } from "./background.js";
import { compose, leaveEdit } from "./composer.js";
import { announce, ask, button, byId, diffBlock, fill, iconButton, make, toast } from "./dom.js";
import { drawTurn } from "./turn.js";

/**
 * @import {Conversation, Live, Turn} from "./api.js"
 * @import {Message} from "./composer.js"
 */

const RECONNECT_MILLISECONDS = 2000;
/** @type {Conversation | null} */
let shown = null;
/** @type {number | null} */
let wanted = null;
/** @type {AbortController | undefined} */
let stream;

/** @type {import("./turn.js").Actions} */
const actions = {
  edit: (from) => compose(again(from)),
  retry: (from) => send(again(from)),
  pin: (number) => change("pin", { number, is_pinned: !turns()[number].is_pinned }),
  approve: async ({ id }, answer) => {
    await api("approval", { id, answer });
    byId("message").focus();
  },
  undo: async ({ turn, is_undone }) => {
    const { diff } = await api(`conversations/${wanted}/diff/${turn}`);
    const [question, verb] = is_undone ? ["Make these changes again?", "Redo"] : ["Take these changes back?", "Undo"];
    if (!(await ask(question, verb, diffBlock(diff)))) return;
    await change(verb.toLowerCase(), { turn });
    toast(is_undone ? "The changes are made again" : "The changes are taken back");
  },
};

/** @param {number | null} id Null for a new one, which is created with its first message. */
export async function openConversation(id) {
  if (id !== wanted) {
    leaveEdit();
    fill(byId("turns"));
    shown = null;
  }
  wanted = id;
  stream?.abort();
  try {
    const conversation = id === null ? null : await api(`conversations/${id}`);
    if (id === wanted) shown = conversation;
  } finally {
    if (id === wanted) {
      drawHeader();
      draw();
      follow();
      followTasks(byId("tasks"), shown?.tasks ?? [], async () => (await api(`conversations/${id}`)).tasks, true);
      dispatchEvent(new Event("conversations"));
    }
  }
}

/** @param {Message} message */
export async function send(message) {
  const later = turns().length - 1 - (message.from ?? Infinity);
  if (
    later > 0 &&
    !(await ask("Go back to this message?", "Go back", make("p", {}, `The ${later} after it will be deleted.`)))
  )
    return false;
  const id = shown?.id ?? (await api("conversations", {})).id;
  const { task } = await api(`conversations/${id}/messages`, { ...message, seen: turns().length });
  if (isBusy() && !shown?.live?.question) toast("claw reads this at its next step");
  if (task) toast(`Task ${task} has your answer`);
  history.replaceState(null, "", `#${id}`);
  await openConversation(id);
  byId("scroller").scrollTop = byId("scroller").scrollHeight;
  return true;
}

export async function stop() {
  if (isBusy()) await api(`conversations/${wanted}/stop`, {});
}

function isBusy() {
  return shown?.live?.is_over === false;
}

/** The stored turns, and the latest run's in their place while it has more to show. */
function turns() {
  const { turns = [], live = null } = shown ?? {};
  if (!live || (live.is_over && (!live.trouble || !live.has_begun) && turns[live.number])) return turns;
  const stored = live.is_over && turns[live.number];
  return [...turns.slice(0, live.number), stored ? { ...stored, answer: live.turn.answer } : live.turn];
}

/** @param {number} from */
function again(from) {
  const { words, input } = turns()[from];
  return { text: words, input, from };
}

/**
 * @param {string} what
 * @param {object} body
 */
async function change(what, body) {
  await api(`conversations/${wanted}/${what}`, body);
  await openConversation(wanted);
}

/**
 * @param {string} path
 * @param {string} name
 */
async function download(path, name) {
  make("a", { href: URL.createObjectURL(await (await request(path)).blob()), download: name }).click();
}

async function follow() {
  stream?.abort();
  const conversation = shown;
  if (!conversation || !isBusy()) return;
  const { signal } = (stream = new AbortController());
  try {
    for await (const live of events(`conversations/${conversation.id}/live`, signal)) {
      if (live.is_over) return end(conversation, live);
      advance(conversation, live);
    }
  } catch {
    // A stream that breaks is opened again, like one that ends early.
  }
  setTimeout(() => !signal.aborted && openConversation(wanted), RECONNECT_MILLISECONDS);
}

/**
 * @param {Conversation} conversation
 * @param {Live} live
 */
function advance(conversation, live) {
  const isNewQuestion = live.question && live.question.id !== conversation.live?.question?.id;
  conversation.live = live;
  draw();
  if (!isNewQuestion) return;
  announce(live.question?.text ?? "");
  // The card and not a button takes the focus, so that no key which was meant for the message approves.
  if (!(/** @type {HTMLTextAreaElement} */ (byId("message")).value)) byId("turns").querySelector("section")?.focus();
}

/**
 * @param {Conversation} conversation
 * @param {Live} live
 */
function end({ id, turns }, { number, turn, has_begun, trouble }) {
  announce(turn.answer.text);
  // An edit that ended before the agent had it has replaced nothing, so it goes back to its field.
  if (!has_begun && turns[number]) {
    compose({ text: turn.words, input: turn.input, from: number });
    toast(trouble ?? "", true);
  }
  return openConversation(id);
}

function draw() {
  const [list, scroller, all, live] = [byId("turns"), byId("scroller"), turns(), shown?.live];
  const isAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 60;
  while (list.children.length > all.length) list.lastChild?.remove();
  all.forEach((turn, number) => {
    const state = {
      number,
      turn,
      live: live?.number === number ? live : null,
      isBusy: isBusy(),
      recorded: shown?.undo[number] ?? null,
    };
    drawTurn(list.children[number] ?? list.appendChild(make("li")), state, actions);
  });
  if (isAtEnd) scroller.scrollTop = scroller.scrollHeight;
  [byId("welcome").hidden, byId("stop").hidden, byId("send").hidden] = [all.length > 0, !isBusy(), isBusy()];

  const { used = 0, window: size = 0, tokens_a_second: speed = null } = live ?? {};
  const title = `${used} of the window's ${size} tokens are taken`;
  fill(
    byId("meter"),
    speed !== null && make("span", {}, `${speed.toFixed(1)} tokens/s`),
    used > 0 && make("meter", { value: used / size, high: 0.85, title, ariaLabel: title }),
    used > 0 && make("span", { title }, `${Math.ceil((100 * used) / size)}%`),
  );
}

function drawHeader() {
  document.title = shown ? `${shown.title} · claw` : "claw";
  fill(
    byId("title"),
    shown?.title ?? "New conversation",
    shown && make("small", { title: "Its folder" }, shown.folder),
  );
  const buttons = [
    iconButton("pen", "Rename", rename),
    iconButton("save", "Export", save),
    iconButton("bin", "Delete", remove),
  ];
  fill(byId("actions"), ...(shown ? buttons : []));
}

async function rename() {
  const title = make("input", { value: shown?.title, ariaLabel: "Title", onfocus: () => title.select() });
  if (await ask("Rename this conversation", "Rename", title)) await change("title", { title: title.value });
}

async function save() {
  const form = make("select", { ariaLabel: "Format" }, new Option("Markdown", "md"), new Option("JSON", "json"));
  if (await ask("Export this conversation", "Export", form))
    await download(`conversations/${wanted}/export/${form.value}`, `conversation-${wanted}.${form.value}`);
}

async function remove() {
  if (!(await ask("Delete this conversation for good?", "Delete"))) return;
  await api(`conversations/${wanted}`, undefined, "DELETE");
  location.hash = "";
}

/** @param {string} text */
export function suggestion(text) {
  return button(text, () => compose({ text, input: null }));
}
