// One message and all that came of it.

import { useEffect, useRef } from "preact/hooks";
import { api, newKey } from "../api.js";
import { QuestionCard } from "../question.js";
import { Button, Icon, IconButton, Trouble, announce, copy, html } from "../ui.js";
import { ChangeLine } from "./changes.js";
import { Composer } from "./composer.js";
import { getDraft, useDraft } from "./drafts.js";
import { Log } from "./log.js";
import { Picture } from "./picture.js";
import { Prose } from "./prose.js";
import { sendMessage } from "./sending.js";
import { Sources, openAttachment } from "./sources.js";
import { dataUrl, discard, filesOf, startEdit, storedImage } from "./uploads.js";
import { view } from "./viewer.js";

/**
 * @import {Conversation, Live, Message, StoredTurn} from "./types.js"
 * @typedef {{conversation: Conversation, stored: StoredTurn, number: number, live: Live | null, isBusy: boolean}} Props
 */

/** @param {Props} props */
export function Turn(props) {
  const { conversation, stored, live } = props;
  const { reasoning, log, answer, sources, footnotes } = stored.turn;
  const going = live && !live.is_over ? live : null;
  const tables = sources.filter((source) => source.kind === "table");
  return html`<li>
    <${Asked} ...${props} />
    ${
      reasoning &&
      html`<details class="fold">
        <summary>Reasoning</summary>
        <p tabindex="0">${reasoning}</p>
      </details>`
    }
    <${Log} entries=${log} notes=${live?.run.notes ?? []} />
    ${going?.question && html`<${Question} key=${going.question.id} id=${conversation.id} question=${going.question} />`}
    ${answer.html && html`<${Prose} markup=${answer.html} tables=${tables} />`}
    <${Sources} conversation=${conversation} stored=${stored} />
    ${footnotes.map((text) => html`<p class="note">${text}</p>`)}
    ${
      going
        ? !going.question && html`<p class="status">${going.waiting ?? going.run.status}</p>`
        : html`<${Ending} ...${props} />`
    }
  </li>`;
}

/** @param {Props} props The user's side of the turn, or the field in which it is being edited. */
function Asked({ conversation, stored, number, live, isBusy }) {
  const { id } = conversation;
  const { words, attached, images, added, is_pinned } = stored.turn;
  const draft = `${id}/${number}`;
  const { isEdit } = useDraft(draft);
  if (isEdit) {
    /** @param {Message} message */
    const send = async (message) => {
      await sendMessage(id, conversation, { ...message, replaces: stored.key });
      return () => discard(draft);
    };
    return html`<${Composer} name=${draft} send=${send} onCancel=${() => discard(draft)} />`;
  }
  /** @type {(hash: string, at: number) => unknown} */
  const image = (hash, at) => {
    const label = `Image ${at + 1}`;
    const picture = () => html`<${Picture} id=${hash} label=${label} load=${() => storedImage(hash)} />`;
    return html`<${Button} class="thumbnail" onClick=${() => void view(label, picture())}>${picture()}<//>`;
  };
  /** @type {(name: string | null, at: number) => unknown} */
  const attachment = (name, at) =>
    html`<${Button} class="source" onClick=${() => openAttachment(id, stored.key, at)}>
      <${Icon} name="file" /><span class="clipped">${name ?? "Attached text"}</span>
    <//>`;
  /** @param {string} text */
  const bubble = (text) => html`<p class="bubble" dir="auto"><span class="unseen">You: </span>${text}</p>`;
  const unread = live?.is_over ? "This was not read before the answer ended." : "claw reads this at its next step.";
  return html`<div class="asked">
    ${
      images.length + attached.length > 0 &&
      html`<div class="row end">${images.map(image)} ${attached.map(attachment)}</div>`
    }
    ${[words, ...added].map(bubble)} ${live?.unread.map((text) => html`${bubble(text)}<small>${unread}</small>`)}
    <div class="tools ${is_pinned || stored.versions.length > 1 ? "lasting" : ""}">
      <${Versions} id=${id} stored=${stored} isBusy=${isBusy} />
      ${!isBusy && html`<${IconButton} icon="pen" label="Edit" onClick=${() => startEdit(draft, id, stored)} />`}
      ${
        !isBusy &&
        stored.key > 0 &&
        html`<${IconButton}
          icon="pin"
          label="Keep this in mind, however long the conversation gets"
          aria-pressed=${is_pinned}
          onClick=${() => api(`conversations/${id}/turns/${stored.key}/pin`, { is_pinned: !is_pinned })}
        />`
      }
    </div>
  </div>`;
}

/** @param {{id: number, stored: StoredTurn, isBusy: boolean}} props */
function Versions({ id, stored: { key, versions }, isBusy }) {
  if (versions.length < 2) return null;
  const at = versions.indexOf(key);
  /** @type {(icon: "left" | "right", label: string, other: number | undefined) => unknown} */
  const step = (icon, label, other) =>
    html`<${IconButton}
      icon=${icon}
      label=${label}
      disabled=${isBusy || other === undefined}
      onClick=${() => api(`conversations/${id}/turns/${other}/switch`, {})}
    />`;
  return html`${step("left", "Previous version", versions[at - 1])}
    <small>${at + 1} / ${versions.length}</small>
    ${step("right", "Next version", versions[at + 1])}`;
}

/** @param {{id: number, question: import("../question.js").Question}} props */
function Question({ id, question }) {
  const box = useRef(/** @type {HTMLElement | null} */ (null));
  useEffect(() => {
    announce(question.text);
    // The card and not a button takes the focus, so that no key which was meant for the message approves.
    const card = /** @type {HTMLElement | null | undefined} */ (box.current?.firstElementChild);
    if (!getDraft(`${id}`).text && document.activeElement?.closest(".thread > .composer")) card?.focus();
  }, []);
  const toMessage = () => /** @type {HTMLElement | null} */ (document.querySelector(".thread > * textarea"))?.focus();
  return html`<div ref=${box}><${QuestionCard} question=${question} onAnswered=${toMessage} /></div>`;
}

/** @param {Props} props What stands below a turn that is over. */
function Ending({ conversation, stored, live, isBusy }) {
  const { answer, unfinished, is_partial, words } = stored.turn;
  const { id } = conversation;
  const retry = async () => {
    const { attachments, images } = await filesOf(id, stored);
    const message = { key: newKey(), text: words, attachments, images: await Promise.all(images.map(dataUrl)) };
    await sendMessage(id, conversation, { ...message, replaces: stored.key });
  };
  const missing = answer.text ? is_partial && "this answer was cut off" : "this has no answer";
  const trouble = live?.trouble ?? (unfinished ? `unfinished: ${unfinished}` : missing);
  const changes = stored.changes.filter(({ key, state }) => key === stored.key || state === "made");
  return html`<${Trouble} error=${trouble || null} />
    ${changes.map(
      (it) =>
        html`<${ChangeLine}
          key=${it.key}
          id=${id}
          changes=${it}
          lead=${it.key !== stored.key && "Another version: "}
        />`,
    )}
    <div class="tools">
      ${answer.text && html`<${IconButton} icon="copy" label="Copy the answer" onClick=${() => copy(answer.text)} />`}
      ${!isBusy && html`<${IconButton} icon="retry" label="Retry" onClick=${retry} />`}
    </div>`;
}
