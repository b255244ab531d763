// Tells the user of what arrives in the inbox: with a toast, or with the browser's notification while they are elsewhere.

import { useEffect, useRef, useState } from "preact/hooks";
import { Button, Icon, html, toast } from "../ui.js";
import { stateOf } from "./task.js";

/** @import {InboxContents} from "./inbox.js" */

/** @typedef {{tag: string, title: string, body: string, isInConversation?: boolean}} Notice */

const MAX_BODY_CHARACTERS = 200;

/**
 * Announces what is new in the inbox. What was there when the page opened is not.
 * @param {InboxContents | undefined} inbox
 */
export function useNotifications(inbox) {
  const known = useRef(/** @type {Set<string> | null} */ (null));
  useEffect(() => {
    if (!inbox) return;
    const notices = noticesOf(inbox);
    const before = known.current;
    // The unread tasks of later pages count as known, since they move up as others are read.
    const tags = [...notices.map(({ tag }) => tag), ...inbox.unread.map((id) => `task ${id} over`)];
    known.current = new Set([...(before ?? []), ...tags]);
    // A badge is shown only on an installed app, and elsewhere the browser may refuse it.
    navigator.setAppBadge?.(inbox.count).catch(() => {});
    if (before) notices.filter(({ tag }) => !before.has(tag)).forEach(notify);
  }, [inbox]);
}

/** A button that asks for the browser's permission. It is there only while the user has not decided. */
export function NotifyButton() {
  const [permission, setPermission] = useState(window.Notification?.permission);
  const ask = async () => setPermission(await Notification.requestPermission());
  return permission === "default" && html`<${Button} class="quiet" onClick=${ask}><${Icon} name="bell" />Notify me<//>`;
}

/**
 * @param {InboxContents} inbox
 * @returns {Notice[]}
 */
function noticesOf({ tasks, undelivered, proposals = [] }) {
  const ofTasks = tasks.map((task) => ({
    tag: `task ${task.id} ${task.is_over ? "over" : (task.question?.id ?? task.state)}`,
    title: `${stateOf(task)[0]}: ${task.goal}`,
    body: task.question?.text ?? task.error ?? task.answer?.text ?? "",
    isInConversation: task.kind === "message" && location.hash === `#${task.conversation}`,
  }));
  const ofMessages = undelivered.map(({ id, chat, error }) => ({
    tag: `message ${id}`,
    title: `Not delivered to ${chat}`,
    body: error ?? "",
  }));
  const ofProposals = proposals
    .filter(({ state }) => state === "waiting")
    .map(({ id, subject, error }) => ({
      tag: `proposal ${id}`,
      title: `A repair of ${subject} is proposed`,
      body: error,
    }));
  return [...ofTasks, ...ofMessages, ...ofProposals];
}

/** @param {Notice} notice */
function notify({ tag, title, body, isInConversation }) {
  if (notifyIfAway({ tag, title, body }, "inbox") || isInConversation) return;
  if (!/^#(inbox|tasks)$/.test(location.hash)) toast(`${title}\n${body.slice(0, MAX_BODY_CHARACTERS)}`.trim());
}

/**
 * Shows the browser's notification if the page is not in front, and returns whether it did.
 * @param {Notice} notice
 * @param {string} route Where a click on it leads.
 */
export function notifyIfAway({ tag, title, body }, route) {
  if (document.hasFocus() || window.Notification?.permission !== "granted") return false;
  const options = { tag, body: body.slice(0, MAX_BODY_CHARACTERS), icon: "/assets/icon-192.png" };
  try {
    // Every open tab makes this notification, and the browser shows only one for each tag.
    new Notification(title, options).onclick = () => {
      location.hash = route;
      focus();
    };
    return true;
  } catch {
    // A phone's browser grants the permission, but takes notifications only from a service worker.
    return false;
  }
}
