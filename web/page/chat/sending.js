// Sends a message, with what the page showed at the time, so that the server can refuse one from a stale tab.

import { api } from "../api.js";

/** @import {Conversation, Message} from "./types.js" */

/**
 * @param {number | null} id Null starts a conversation.
 * @param {Conversation | undefined} shown
 * @param {Message & {replaces?: number, folder?: string, model?: string}} message
 * @returns {Promise<{id: number | null, task?: number | null}>}
 */
export function sendMessage(id, shown, message) {
  const seen = { last: shown?.turns.at(-1)?.key, question: shown?.live?.question?.id };
  const body = { ...message, ...seen, zone: Intl.DateTimeFormat().resolvedOptions().timeZone };
  return api(id === null ? "conversations" : `conversations/${id}/messages`, body, { key: message.key });
}
