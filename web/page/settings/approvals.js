// The answers "always" and "never" that claw remembers.

import { api } from "../api.js";
import { useLive } from "../live.js";
import { html, plain } from "../ui.js";
import { Entries, Entry, ListTrouble, RowButton, Section } from "./entry.js";

/** @typedef {{folder: string, answers: {subject: string, is_allowed: boolean}[]}} FolderAnswers */

export function Approvals() {
  const { data, error } = useLive("remembered", ["database"]);
  const rows = /** @type {FolderAnswers[]} */ (data ?? []).flatMap(({ folder, answers }) =>
    answers.map(
      ({ subject, is_allowed }) =>
        html`<${Entry}
          key=${folder + subject}
          title=${html`<code>${plain(subject)}</code>`}
          state=${is_allowed ? ["Always", "good"] : ["Never", "bad"]}
          facts=${[`in ${folder}`]}
          actions=${html`<${RowButton} verb="Forget" name=${subject} onClick=${() => api("remembered", { folder, subject })} />`}
        />`,
    ),
  );
  return html`<${ListTrouble} error=${error} />
    <${Section}
      title="Approvals"
      note="What you have always or never allowed. Once an answer is forgotten, claw asks again."
    >
      <${Entries} empty=${data && "Nothing is remembered."}>${rows}<//>
    <//>`;
}
