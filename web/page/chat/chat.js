// The screen of one conversation. It shows what the server has, and keeps no state of its own about it.

import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { api } from "../api.js";
import { listen } from "../events.js";
import { ConversationTasks } from "../inbox/inbox.js";
import { notifyIfAway } from "../inbox/notifications.js";
import { useLive } from "../live.js";
import { ListTrouble } from "../settings/entry.js";
import { Button, announce, html, toast } from "../ui.js";
import { Composer } from "./composer.js";
import { changeDraft, clearDraft, getDraft, useDraft } from "./drafts.js";
import { Header } from "./header.js";
import { Panel } from "./panel.js";
import { sendMessage } from "./sending.js";
import { Turns } from "./turns.js";
import { attach } from "./uploads.js";
import { Welcome } from "./welcome.js";

/** @import {Conversation, Live, Message, Run} from "./types.js" */

/** Number of turns that are shown at first, and that each click on "Show earlier messages" adds. */
const FIRST_TURNS = 40;
const MORE_TURNS = 200;
/** The view follows a growing answer if it is within this many pixels of the end. */
const END_PIXELS = 60;

/** @param {{id: number | null}} props Null for a new conversation, which is created with its first message. */
export function Chat({ id }) {
  const [extent, setExtent] = useState({ id, turns: FIRST_TURNS });
  const shownTurns = extent.id === id ? extent.turns : FIRST_TURNS;
  /** @type {{data?: Conversation, error?: import("../api.js").ApiError}} */
  const { data, error } = useLive(id === null ? null : `conversations/${id}?last=${shownTurns}`, ["database", "home"]);
  const conversation = error?.status === 404 ? undefined : data;
  const { data: folders, error: folderError } = useLive(id === null ? "folders" : null, ["home"]);
  const { data: models, error: modelError } = useLive("models", ["home"]);
  const live = useProgress(conversation?.live ?? null);
  const [hasPanel, setPanel] = useState(false);
  const draftName = `${id ?? "new"}`;
  const chosen = useDraft(id === null ? draftName : "");
  const folder = conversation?.folder ?? chosen.folder ?? folders?.usual;
  const model = conversation?.model ?? chosen.model ?? null;
  const { scroller, toEnd } = useFollowedEnd(id);

  const stop = live && !live.is_over ? () => api("stop", { job: live.run.job }) : undefined;
  useEffect(() => {
    // Esc also closes dialogs, so one press too many must not cancel a task.
    const listener = () => live?.is_background || stop?.();
    addEventListener("stop", listener);
    return () => removeEventListener("stop", listener);
  });

  /** @param {Message} message */
  const send = async (message) => {
    const answer = await sendMessage(id, conversation, { ...message, folder: chosen.folder, model: chosen.model });
    if (answer.task) toast(`Task ${answer.task} has your answer`);
    toEnd();
    return id === null ? () => enter(answer.id) : undefined;
  };
  /** @param {DragEvent & {target: Element}} event */
  const drop = (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    const draft = event.target.closest("[data-draft]")?.getAttribute("data-draft") ?? draftName;
    if (event.type === "drop") attach(draft, [...event.dataTransfer.files]);
  };
  const showEarlier = () => setExtent({ id, turns: shownTurns + MORE_TURNS });

  return html`<div class="chat" onDragOver=${drop} onDrop=${drop}>
    <${Header}
      id=${id}
      conversation=${conversation}
      folder=${folder}
      model=${model}
      models=${models}
      hasPanel=${hasPanel}
      onTogglePanel=${() => setPanel(!hasPanel)}
    />
    <div class="split">
      <div class="thread">
        <div class="scroller" ref=${scroller} tabindex="-1">
          <div class="column">
            <${ListTrouble} error=${error ?? modelError ?? folderError} />
            ${id === null && models && !modelError && html`<${Welcome} models=${models} model=${model} />`}
            ${
              conversation &&
              html`${
                  conversation.first > 0 &&
                  html`<${Button} class="quiet earlier" onClick=${showEarlier}>Show earlier messages<//>`
                }
                <${Turns} key=${id} conversation=${conversation} live=${live} />
                <${ConversationTasks} id=${id} />`
            }
          </div>
        </div>
        <${Composer} name=${draftName} send=${send} onStop=${stop}>${live && html`<${Meter} run=${live.run} />`}<//>
      </div>
      ${hasPanel && folder && html`<${Panel} key=${folder} id=${conversation?.id} folder=${folder} />`}
    </div>
  </div>`;
}

/**
 * Moves what is left of the new conversation's draft to the conversation, and shows that unless the user has left.
 * @param {number | null} id Null if the server had taken the message before.
 */
function enter(id) {
  if (id === null) return;
  const { text, files } = getDraft("new");
  changeDraft(`${id}`, { text, files });
  clearDraft("new");
  if (location.hash) return;
  history.replaceState(null, "", `#${id}`);
  dispatchEvent(new Event("hashchange"));
}

/**
 * Brings a job's state up to date from the event stream, and tells a screen reader and an absent user how it ends.
 * @param {Live | null} live
 */
function useProgress(live) {
  const [run, setRun] = useState(/** @type {Run | null} */ (null));
  useEffect(() => listen((event) => event.kind === "progress" && setRun(event.run)), []);
  const watchedJob = useRef(0);
  useEffect(() => {
    if (live?.is_over && live.run.job === watchedJob.current) {
      const { job, turn } = live.run;
      const body = live.trouble ?? turn.answer.text;
      announce(body);
      if (!live.is_background) notifyIfAway({ tag: `task ${job} over`, title: turn.words, body }, location.hash);
    }
    watchedJob.current = live && !live.is_over ? live.run.job : 0;
  }, [live?.run.job, live?.is_over]);
  return live && run?.job === live.run.job && run.sequence > live.run.sequence ? { ...live, run } : live;
}

/**
 * Keeps a scroller at its end while its content grows, unless the user has scrolled away from there.
 * @param {number | null} id The conversation. Another one starts at its end.
 */
function useFollowedEnd(id) {
  const scroller = useRef(/** @type {HTMLElement | null} */ (null));
  const isFollowing = useRef(true);
  const toEnd = () => {
    isFollowing.current = true;
    scroller.current?.scrollTo(0, scroller.current.scrollHeight);
  };
  useLayoutEffect(() => {
    const element = scroller.current;
    if (!element?.firstElementChild || id === null) return;
    let top = 0;
    element.onscroll = () => {
      const isAtEnd = element.scrollHeight - element.scrollTop - element.clientHeight < END_PIXELS;
      if (isAtEnd || element.scrollTop < top) isFollowing.current = isAtEnd;
      top = element.scrollTop;
    };
    const observer = new ResizeObserver(() => isFollowing.current && toEnd());
    observer.observe(element.firstElementChild);
    observer.observe(element);
    toEnd();
    return () => observer.disconnect();
  }, [id]);
  return { scroller, toEnd };
}

/** @param {{run: Run}} props */
function Meter({ run: { used, window: size, tokens_a_second: speed } }) {
  const title = `${used} of the window's ${size} tokens are taken`;
  return html`${speed !== null && html`<span>${speed.toFixed(1)} tokens/s</span>`}
  ${
    used > 0 &&
    html`<meter value=${used / size} high="0.85" title=${title} aria-label=${title}></meter>
      <span title=${title}>${Math.ceil((100 * used) / size)}%</span>`
  }`;
}
