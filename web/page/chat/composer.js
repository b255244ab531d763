// Where a message is written, with its files. It leaves its draft only once the server has taken it.

import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { Button, Icon, IconButton, Trouble, html, isComposing, sentence } from "../ui.js";
import { Dictation } from "./dictation.js";
import { changeDraft, getDraft, useDraft } from "./drafts.js";
import { Picture } from "./picture.js";
import { attach, contentOf, detach, messageOf, read, readAll } from "./uploads.js";

/**
 * @import {DraftFile} from "./drafts.js"
 * @import {Message} from "./types.js"
 */

/**
 * @param {object} props
 * @param {string} props.name The name of its draft.
 * @param {(message: Message) => Promise<(() => void) | void>} props.send It may return what is to happen once the
 *   message has left the draft.
 * @param {() => unknown} [props.onStop] Given while an answer is being written.
 * @param {() => unknown} [props.onCancel] Given if this edits an earlier message.
 * @param {import("preact").ComponentChildren} [props.children] Shown beside the buttons.
 */
export function Composer({ name, send, onStop, onCancel, children }) {
  const draft = useDraft(name);
  const field = useRef(/** @type {HTMLTextAreaElement | null} */ (null));
  const picker = useRef(/** @type {HTMLInputElement | null} */ (null));
  const sending = useRef(new Set());
  const [attempt, setAttempt] = useState({ name, isSending: false, error: "" });
  const { isSending = false, error = "" } = attempt.name === name ? attempt : {};
  const isEmpty = !draft.text.trim() && !draft.files.length;

  useEffect(() => {
    readAll(name, getDraft(name).files);
    if (onCancel || matchMedia("(hover: hover)").matches) field.current?.focus();
  }, [name]);
  useLayoutEffect(() => fitHeight(field.current), [draft.text]);

  const submit = async () => {
    const sent = getDraft(name);
    if (sending.current.has(name) || (!sent.text.trim() && !sent.files.length)) return;
    sending.current.add(name);
    setAttempt({ name, isSending: true, error: "" });
    try {
      const afterwards = await send(await messageOf(name, sent));
      // What has been typed or attached since Enter stays.
      const { text } = getDraft(name);
      changeDraft(name, { text: text.startsWith(sent.text) ? text.slice(sent.text.length).trimStart() : text });
      detach(name, sent.files);
      afterwards?.();
      setAttempt({ name, isSending: false, error: "" });
    } catch (error) {
      setAttempt({ name, isSending: false, error: /** @type {Error} */ (error).message });
    } finally {
      sending.current.delete(name);
    }
  };
  /** @param {KeyboardEvent} event */
  const keyDown = (event) => {
    if (isComposing(event) || event.key !== "Enter" || event.shiftKey) return;
    event.preventDefault();
    submit();
  };
  /** @param {ClipboardEvent} event */
  const paste = (event) => {
    // Text that is copied from a document comes with a picture of itself, which is not wanted.
    const { files = [], types = [] } = event.clipboardData ?? {};
    if (!files.length || (types.includes("text/plain") && types.includes("text/html"))) return;
    event.preventDefault();
    attach(name, [...files]);
  };
  /** @param {Event & {currentTarget: HTMLInputElement}} event */
  const pick = ({ currentTarget }) => {
    attach(name, [...(currentTarget.files ?? [])]);
    currentTarget.value = "";
  };

  return html`<div class="composer" data-draft=${name}>
    <${Trouble} error=${error} />
    <div class="box">
      ${
        draft.files.length > 0 &&
        html`<ul class="chips" aria-label="Attached files">
          ${draft.files.map((file) => html`<${Chip} key=${file.id} draft=${name} file=${file} />`)}
        </ul>`
      }
      <textarea
        ref=${field}
        rows="1"
        dir="auto"
        aria-label=${onCancel ? "New version of the message" : "Message"}
        placeholder=${onStop ? "Add something for the next step" : "Ask or give a task"}
        value=${draft.text}
        onInput=${() => changeDraft(name, { text: field.current?.value })}
        onKeyDown=${keyDown}
        onPaste=${paste}
      ></textarea>
      <div class="row">
        <${IconButton} icon="clip" label="Attach files" onClick=${() => picker.current?.click()} />
        <input ref=${picker} type="file" multiple hidden onChange=${pick} />
        <${Dictation} draft=${name} />
        <span class="meter grow">${children}</span>
        ${onCancel && html`<${Button} class="quiet" onClick=${onCancel}>Cancel<//>`}
        ${onStop && html`<${IconButton} class="icon round stop" icon="stop" label="Stop" onClick=${onStop} />`}
        ${
          !(onStop && isEmpty) &&
          html`<${IconButton}
            class="icon round primary"
            icon="send"
            label=${onCancel ? "Save and send" : "Send"}
            disabled=${isEmpty || isSending}
            onClick=${submit}
          />`
        }
      </div>
    </div>
  </div>`;
}

/** @param {{draft: string, file: DraftFile}} props */
function Chip({ draft, file }) {
  const name = file.name ?? "Attached text";
  return html`<li class="chip ${file.state}">
    ${
      file.state === "image"
        ? html`<${Picture} id=${file.id} label=${name} load=${() => contentOf(file)} />`
        : html`<${Icon} name=${file.state === "refused" ? "warning" : "file"} />`
    }
    <span class="grow">
      <span class="clipped">${name}</span>
      ${file.state === "unread" && html`<small class="status">Reading</small>`}
      ${file.state === "refused" && html`<small class="trouble" role="alert">${sentence(file.error ?? "")}</small>`}
    </span>
    ${
      file.state === "refused" &&
      html`<${IconButton} icon="retry" label=${`Try ${name} again`} onClick=${() => read(draft, file)} />`
    }
    <${IconButton} icon="close" label=${`Remove ${name}`} onClick=${() => detach(draft, [file])} />
  </li>`;
}

/** @param {HTMLTextAreaElement | null} field Firefox and Safari do not size a field by its text. */
function fitHeight(field) {
  if (!field || CSS.supports("field-sizing", "content")) return;
  field.style.height = "auto";
  field.style.height = `${field.scrollHeight}px`;
}
