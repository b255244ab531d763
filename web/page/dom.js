// Building the page. A string always becomes text, never markup.

/** @typedef {Node | string | false | null | undefined} Child */

/** Paths on a grid of 24. */
const ICONS = {
  plus: "M12 5v14M5 12h14",
  menu: "M4 7h16M4 12h16M4 17h16",
  close: "M6 6l12 12M18 6L6 18",
  send: "M12 19V5M6 11l6-6 6 6",
  stop: "M8 8h8v8H8z",
  clip: "M17 8v8a5 5 0 0 1-10 0V7a3 3 0 0 1 6 0v9a1 1 0 0 1-2 0V8",
  sliders: "M4 8h9m4 0h3M4 16h3m4 0h9M13 8a2 2 0 1 0 4 0a2 2 0 1 0-4 0M7 16a2 2 0 1 0 4 0a2 2 0 1 0-4 0",
  clock: "M4 12a8 8 0 1 0 16 0a8 8 0 1 0-16 0M12 8v4l3 2",
  copy: "M9 9h10v11H9zM5 15V4h10",
  pen: "M5 19l1-4L16 5l3 3L9 18z",
  retry: "M19 12a7 7 0 1 1-2-5M18 3v5h-5",
  pin: "M9 4h6l-1 6 4 4H6l4-4zM12 14v7",
  save: "M12 4v11M7 11l5 5 5-5M5 20h14",
  bin: "M5 7h14M10 4h4M7 7l1 13h8l1-13",
};
const TOAST_MILLISECONDS = 6000;
let toastTimer = 0;

/**
 * Keys with a hyphen are attributes, and the others properties.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]> & {[attribute: `${string}-${string}`]: string}} properties
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  for (const [key, value] of Object.entries(properties)) {
    if (key.includes("-")) element.setAttribute(key, String(value));
    else Object.assign(element, { [key]: value });
  }
  return children.length ? fill(element, ...children) : element;
}

/**
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {...Child} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flatMap((child) => child || []));
  return parent;
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} name */
export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", ICONS[/** @type {keyof typeof ICONS} */ (name)]);
  return fill(svg, path);
}

/**
 * @param {string} label
 * @param {() => unknown} onclick
 */
export function button(label, onclick, className = "") {
  return make("button", { type: "button", className, onclick }, label);
}

/**
 * @param {keyof typeof ICONS} name
 * @param {string} label
 * @param {() => unknown} onclick
 */
export function iconButton(name, label, onclick) {
  return make("button", { type: "button", className: "icon", title: label, ariaLabel: label, onclick }, icon(name));
}

/**
 * @param {() => unknown} submit
 * @param {...Child} children
 */
export function form(submit, ...children) {
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => (event.preventDefault(), submit());
  return make("form", { onsubmit }, ...children);
}

/** @param {string} text */
export function announce(text) {
  byId("announcer").textContent = text;
}

/** @param {string} text */
export function toast(text, isError = false) {
  const box = Object.assign(byId("toast"), { textContent: sentence(text), className: isError ? "error" : "" });
  // Showing it again puts it above a dialog that has opened since.
  box.togglePopover(false);
  box.togglePopover(true);
  announce(text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => box.togglePopover(false), isError ? 2 * TOAST_MILLISECONDS : TOAST_MILLISECONDS / 3);
}

/** @param {string} text */
export function sentence(text) {
  return /^(claw|\S*[./:_]\S)/.test(text) ? text : text.charAt(0).toUpperCase() + text.slice(1);
}

/**
 * Whether the user agrees.
 * @param {string} title
 * @param {string} verb
 * @param {...Child} details
 * @returns {Promise<boolean>}
 */
export function ask(title, verb, ...details) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("question"));
  const answers = make(
    "div",
    { className: "row end" },
    button("Cancel", () => dialog.close()),
    make("button", { value: "yes", className: "primary" }, verb),
  );
  fill(dialog, make("form", { method: "dialog" }, make("h2", {}, title), ...details, answers));
  Object.assign(dialog, { ariaLabel: title, returnValue: "" }).showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

/**
 * Spells out the characters that would make what is approved look like something else.
 * @param {string} text
 */
export function plain(text) {
  return text.replace(/[^\P{C}\n\t]/gu, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);
}

/** @param {string} diff */
export function diffBlock(diff) {
  const kinds = /** @type {Record<string, string>} */ ({ "+": "added", "-": "removed", "@": "place" });
  const lines = diff
    .trimEnd()
    .split(/\r?\n/)
    .map((line, index) =>
      make(
        "span",
        { className: /^(---|\+\+\+) /.test(line) && index < 2 ? "place" : (kinds[line[0]] ?? "") },
        `${plain(line)}\n`,
      ),
    );
  return make("pre", { className: "diff", tabIndex: 0 }, ...lines);
}
