// What a new conversation shows before its first message.

import { useLive } from "../live.js";
import { FirstModel } from "../settings/settings.js";
import { Button, html } from "../ui.js";
import { changeDraft, useDraft } from "./drafts.js";

const SUGGESTIONS = [
  "What is in this folder?",
  "Remember that I prefer short answers",
  "Search the web for today's weather in Oslo",
];

/** @param {{models: import("./types.js").Models, model: string | null}} props `model` is the conversation's own. */
export function Welcome({ models, model }) {
  const asksFirst = useLive("folders", ["home"]).data?.asks_first;
  const name = model ?? models.current;
  const isHere = !name?.includes("/") || models.installed.some((installed) => installed.name === name);
  const { text: typed } = useDraft("new");
  /** @param {string} text */
  const suggest = (text) => {
    changeDraft("new", { text });
    document.querySelector("textarea")?.focus();
  };
  // A suggestion would replace what has been typed.
  const suggests = !typed || SUGGESTIONS.includes(typed);
  const greeting = html`<h2>What can I do for you?</h2>
    <p>
      ${isHere ? "The model runs on this machine." : "Your messages go to the model's server."}
      ${asksFirst && " Changes and commands wait for your approval."}
    </p>
    <div class="suggestions" hidden=${!suggests}>
      ${SUGGESTIONS.map((text) => html`<${Button} onClick=${() => suggest(text)}>${text}<//>`)}
    </div>`;
  return html`<div class="welcome">
    <img src="/assets/icon.svg" alt="" />
    ${name ? greeting : html`<${FirstModel} />`}
  </div>`;
}
