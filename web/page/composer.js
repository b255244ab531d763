// Where a message is written, with its attached files.

import { api } from "./api.js";
import { byId, fill, iconButton, make } from "./dom.js";

/** @typedef {{text: string, input: string | null, from?: number}} Message */

const field = /** @type {HTMLTextAreaElement} */ (byId("message"));
const picker = /** @type {HTMLInputElement} */ (byId("files"));
/** @type {{name: string, text: string}[]} */
let attached = [];
/** @type {number | undefined} */
let edited;

/** @param {(message: Message) => Promise<boolean>} send The message stays in its field unless this says that it went. */
export function startComposer(send) {
  const form = /** @type {HTMLFormElement} */ (byId("composer"));
  let isSending = false;
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (isSending || !field.value.trim()) return;
    isSending = true;
    const input = attached.map((file) => file.text).join("\n\n") || null;
    if (await send({ text: field.value.trim(), input, from: edited }).finally(() => (isSending = false))) compose();
  };
  field.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  };
  field.oninput = () => sessionStorage.setItem("draft", field.value);
  field.value = sessionStorage.getItem("draft") ?? "";
  byId("attach").onclick = () => picker.click();
  picker.onchange = () => attach([...(picker.files ?? [])]).finally(() => (picker.value = ""));
  document.ondragover = (event) => event.preventDefault();
  document.ondrop = (event) => {
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    attach([...event.dataTransfer.files]);
  };
}

/** @param {Message} message */
export function compose({ text, input, from } = { text: "", input: null }) {
  [field.value, edited, attached] = [text, from, input ? [{ name: "Attached text", text: input }] : []];
  sessionStorage.removeItem("draft");
  drawChips();
  field.focus();
}

/** An edit belongs to the conversation that it was started in. */
export function leaveEdit() {
  if (edited !== undefined) compose();
}

/** @param {File[]} files */
async function attach(files) {
  for (const file of files) {
    const { text } = await api(`attachment?name=${encodeURIComponent(file.name)}`, file).catch((error) =>
      Promise.reject(new Error(`${file.name}: ${error.message}`)),
    );
    attached.push({ name: file.name, text: `Attached, and not in the folder (${file.name}):\n${text}` });
    drawChips();
  }
}

function drawChips() {
  /** @type {(label: string, remove: () => unknown) => HTMLElement} */
  const chip = (label, remove) =>
    make("span", { className: "chip" }, label, iconButton("close", `Remove: ${label}`, remove));
  const files = attached.map((file, index) => chip(file.name, () => (attached.splice(index, 1), drawChips())));
  fill(byId("chips"), edited !== undefined && chip("Editing a message", leaveEdit), ...files);
}
