// One message and all that came of it.

import { button, diffBlock, fill, form, iconButton, make, plain, sentence, toast } from "./dom.js";

/**
 * @import {Answer, Entry, Live, Question, Turn} from "./api.js"
 * @import {Child} from "./dom.js"
 * @typedef {object} Actions
 * @property {(number: number) => unknown} edit
 * @property {(number: number) => unknown} retry
 * @property {(number: number) => unknown} pin
 * @property {(recorded: import("./api.js").Recorded) => unknown} undo
 * @property {(question: Question, answer: Answer) => unknown} approve
 */

/** What each part was last built from, so that one which is being read, or has the focus, stays. */
const builtFrom = /** @type {WeakMap<Element, string>} */ (new WeakMap());

/**
 * @param {Element} item
 * @param {{number: number, turn: Turn, live: Live | null, isBusy: boolean, recorded: import("./api.js").Recorded | null}} state
 * @param {Actions} actions
 */
export function drawTurn(item, { number, turn, live, isBusy, recorded }, actions) {
  const going = live && !live.is_over ? live : null;
  const { words, input, is_pinned, reasoning, log, answer, added, unfinished, changes } = turn;
  const notes = live?.notes ?? [];
  const warnings = notes.filter((note) => note.startsWith("warning: "));
  const trouble =
    live?.trouble ?? (unfinished ? `unfinished: ${unfinished}` : !going && !answer.text && "this has no answer");
  /** @type {[string, unknown, () => Child[]][]} */
  const parts = [
    [
      "asked",
      [words, input, added, is_pinned, isBusy],
      () => [
        input && fold("Attached text", make("pre", { tabIndex: 0 }, input)),
        ...[words, ...added].map((text) =>
          make("p", { className: "bubble" }, make("span", { className: "unseen" }, "You: "), text),
        ),
        make(
          "div",
          { className: `tools ${is_pinned ? "pinned" : ""}` },
          ...(isBusy
            ? []
            : [
                iconButton("pen", "Edit", () => actions.edit(number)),
                Object.assign(
                  iconButton("pin", "Pin: keep this in mind however long the conversation gets", () =>
                    actions.pin(number),
                  ),
                  { ariaPressed: `${is_pinned}` },
                ),
              ]),
        ),
      ],
    ],
    ["reasoning", reasoning, () => [reasoning && fold("Reasoning", make("p", {}, reasoning))]],
    [
      "log",
      [log, notes],
      () => [
        ...log.map(entry),
        ...notes.filter((note) => !warnings.includes(note)).map((note) => make("p", { className: "note" }, note)),
        ...warnings.map((warning) => make("p", { className: "trouble" }, sentence(warning))),
      ],
    ],
    ["question", going?.question, () => [going?.question && questionCard(going.question, actions.approve)]],
    ["answer", answer.html, () => [prose(answer.html)]],
    [
      "end",
      [going?.status, going?.question, trouble, changes, answer.text === "", isBusy, recorded],
      () =>
        going
          ? [!going.question && make("p", { className: "status" }, going.status)]
          : [
              trouble && make("p", { className: "trouble", role: "alert" }, sentence(trouble)),
              changes && make("p", { className: "note" }, changes),
              make(
                "div",
                { className: "tools" },
                answer.text && iconButton("copy", "Copy the answer", () => copy(answer.text)),
                !isBusy && iconButton("retry", "Retry", () => actions.retry(number)),
                !isBusy &&
                  recorded &&
                  button(`${recorded.is_undone ? "Redo" : "Undo"} changes`, () => actions.undo(recorded), "quiet undo"),
              ),
            ],
    ],
  ];
  parts.forEach(([className, source, build], index) => {
    const part = item.children[index] ?? item.appendChild(make("div", { className }));
    if (builtFrom.get(part) === `${JSON.stringify(source)}`) return;
    const open = [...part.querySelectorAll("details")].map((details) => details.open);
    fill(part, ...build())
      .querySelectorAll("details")
      .forEach((details, at) => (details.open = open[at] ?? false));
    builtFrom.set(part, `${JSON.stringify(source)}`);
  });
}

/**
 * @param {Child | Child[]} summary
 * @param {...Child} content
 */
function fold(summary, ...content) {
  return make("details", {}, make("summary", {}, ...[summary].flat()), ...content);
}

/** @param {Entry} entry */
function entry({ name, arguments: given, result, ok, millis }) {
  const time = result === null ? "…" : millis < 1000 ? `${millis} ms` : `${(millis / 1000).toFixed(1)} s`;
  const summary = [
    make("code", {}, name),
    make("span", { className: "gist" }, String(Object.values(given ?? {})[0] ?? "").slice(0, 200)),
    result !== null && !ok && make("span", { className: "failed" }, "not done"),
    make("span", { className: "time" }, time),
  ];
  const blocks = [JSON.stringify(given, null, 2), result].map((text) => text && make("pre", { tabIndex: 0 }, text));
  return fold(summary, ...blocks);
}

/**
 * @param {Question} question
 * @param {Actions["approve"]} approve
 */
export function questionCard(question, approve) {
  if (!question.preview) {
    const words = make("input", { required: true, ariaLabel: "Your answer" });
    const reply = form(
      () => approve(question, { words: words.value }),
      make("div", { className: "row" }, words, make("button", { className: "primary" }, "Answer")),
    );
    return make(
      "section",
      { className: "card", ariaLabel: "Question", tabIndex: -1 },
      make("h2", {}, question.text),
      reply,
    );
  }
  const reason = make("input", {
    required: true,
    ariaLabel: "What to do instead",
    placeholder: "Or say what to do instead",
  });
  const { diff, command, name, arguments: given } = question.preview;
  return make(
    "section",
    { className: "card", ariaLabel: "Approval", tabIndex: -1 },
    make("h2", {}, question.text),
    diff ? diffBlock(diff) : make("pre", { tabIndex: 0 }, plain(command ? `$ ${command}` : `${name} ${given}`)),
    make(
      "div",
      { className: "row end" },
      button("Decline", () => approve(question, "no")),
      question.can_remember && button("Always allow", () => approve(question, "always")),
      button("Allow", () => approve(question, "once"), "primary"),
    ),
    form(
      () => approve(question, { words: reason.value }),
      make("div", { className: "row" }, reason, make("button", {}, "Send")),
    ),
  );
}

/** @param {string} html The server's rendering of Markdown, in which a model's own markup is text. */
function prose(html) {
  const text = make("div", { className: "prose", innerHTML: html });
  for (const link of text.querySelectorAll("a")) Object.assign(link, { target: "_blank", rel: "noopener noreferrer" });
  for (const block of text.querySelectorAll("pre")) {
    const frame = make("div", { className: "code" });
    block.replaceWith(frame);
    frame.append(
      Object.assign(block, { tabIndex: 0 }),
      iconButton("copy", "Copy the code", () => copy(block.textContent ?? "")),
    );
  }
  return html && text;
}

/** @param {string} text */
async function copy(text) {
  if (!isSecureContext) throw new Error("this browser copies only on localhost or https; select the text instead");
  await navigator.clipboard.writeText(text);
  toast("Copied");
}
