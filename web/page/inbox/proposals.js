// A repair that claw proposes for one of its own failures. A model wrote part of it, so all of it is shown as plain text.

import { api } from "../api.js";
import { Diff } from "../diff.js";
import { Entry, RowButton, shortTime } from "../settings/entry.js";
import { html, sentence, toast } from "../ui.js";

/**
 * @typedef {{id: number, state: string, subject: string, error: string, reason: string, check: string, diff: string,
 *   created: number}} Proposal
 */

/** @param {{proposal: Proposal}} props One that waits for the user, or has been applied. */
export function ProposalRow({ proposal: { id, state, subject, error, reason, check, diff, created } }) {
  const isWaiting = state === "waiting";
  /** @type {(verb: string, order: string, className?: string) => unknown} */
  const button = (verb, order, className) =>
    html`<${RowButton}
      verb=${verb}
      name=${`proposal ${id}`}
      class=${className}
      onClick=${async () => toast((await api("proposals", { do: order, id })).message)}
    />`;
  return html`<${Entry}
    title=${`A repair of ${subject}`}
    state=${isWaiting ? ["Needs your answer", "busy"] : ["Applied", "good"]}
    facts=${[`Proposal ${id}`, shortTime(created)]}
    errors=${[isWaiting && error]}
  >
    <p dir="auto">${sentence(reason)}</p>
    <${Diff} diff=${diff} />
    <p class="note">${sentence(check)}</p>
    <div class="actions end">
      ${isWaiting ? [button("Reject", "reject"), button("Approve", "approve", "primary")] : button("Roll back", "rollback")}
    </div>
  <//>`;
}
