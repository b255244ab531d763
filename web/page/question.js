// An approval or a question that a job waits on.

import { api } from "./api.js";
import { Diff } from "./diff.js";
import { Button, html, plain } from "./ui.js";

/**
 * @typedef {{path?: string, diff?: string, command?: string, name?: string, arguments?: string}} Preview
 * @typedef {{id: number, text: string, preview: Preview | null, can_remember: boolean}} Question
 */

/**
 * Give it the question's id as its key, so that words which were meant for one question never answer the next.
 * @param {{question: Question, onAnswered?: () => void}} props
 */
export function QuestionCard({ question: { id, text, preview, can_remember }, onAnswered }) {
  /** @param {"once" | "always" | "no" | {words: string}} answer */
  const answer = async (answer) => {
    await api("approval", { id, answer });
    onAnswered?.();
  };
  /** @param {SubmitEvent & {currentTarget: HTMLFormElement}} event */
  const answerInWords = (event) => {
    event.preventDefault();
    return answer({ words: String(new FormData(event.currentTarget).get("words")) });
  };
  if (!preview) {
    return html`<div class="card" role="group" aria-label="Question" tabindex="-1">
      <strong dir="auto">${text}</strong>
      <form class="row" onSubmit=${answerInWords}>
        <input name="words" required aria-label="Your answer" autocomplete="off" dir="auto" />
        <button class="primary">Answer</button>
      </form>
    </div>`;
  }
  const { diff, command, name, path, arguments: given } = preview;
  const call = command ? `$ ${command}` : [name, given ?? path].filter(Boolean).join(" ");
  return html`<div class="card" role="group" aria-label="Approval" tabindex="-1">
    <strong>${text}</strong>
    ${diff ? html`<${Diff} diff=${diff} />` : html`<pre tabindex="0">${plain(call)}</pre>`}
    <div class="row end">
      <${Button} onClick=${() => answer("no")}>Decline<//>
      ${can_remember && html`<${Button} onClick=${() => answer("always")}>Always allow<//>`}
      <${Button} class="primary" onClick=${() => answer("once")}>Allow<//>
    </div>
    <form class="row" onSubmit=${answerInWords}>
      <input
        name="words"
        required
        aria-label="What to do instead"
        placeholder="Or say what to do instead"
        autocomplete="off"
      />
      <button>Reply</button>
    </form>
  </div>`;
}
