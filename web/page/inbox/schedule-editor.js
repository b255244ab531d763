// The dialog that adds or edits a schedule. Nothing is saved before the user has seen its next runs.

import { useEffect, useState } from "preact/hooks";
import { api } from "../api.js";
import { AssignmentFields } from "../settings/choices.js";
import { DialogActions, Field, Form } from "../settings/form.js";
import { Dialog, html, showDialog } from "../ui.js";

/** @import {Values} from "../settings/form.js" */
/** @import {FieldEvent} from "../settings/setting.js" */
/** @import {Schedule} from "./schedules.js" */

/**
 * @typedef {{when: string, description: string, runs: number[]}} Meaning
 * @typedef {{question: string | null, options: Meaning[]}} Reading
 */

const TYPING_PAUSE_MILLISECONDS = 250;

export function browserZone() {
  return Intl.DateTimeFormat().resolvedOptions().timeZone;
}

/** @param {number} milliseconds It is formatted in the browser's zone, with its day of the week. */
export function fullTime(milliseconds) {
  const parts = /** @type {const} */ ({
    weekday: "short",
    year: "numeric",
    month: "short",
    day: "numeric",
    hour: "numeric",
    minute: "2-digit",
  });
  return new Date(milliseconds).toLocaleString([], parts);
}

/** @param {Schedule} [old] */
export function editSchedule(old) {
  return showDialog((close) => html`<${ScheduleEditor} old=${old} onClose=${() => close()} />`);
}

/** @param {{old?: Schedule, onClose: () => void}} props */
function ScheduleEditor({ old, onClose }) {
  const oldWords = old?.words ?? old?.when;
  const [words, setWords] = useState(oldWords ?? "");
  const [zone, setZone] = useState(old ? (old.zone ?? "") : browserZone());
  const [latest, setLatest] = useState(/** @type {{subject: string, reading: Reading} | null} */ (null));
  const [isAsking, setAsking] = useState(false);
  const subject = JSON.stringify([words, zone]);
  const reading = latest?.subject === subject ? latest.reading : null;
  /** @param {boolean} may_use_model */
  const read = async (may_use_model) => {
    // Words that have not changed keep the meaning that they had, as "tomorrow" would not.
    const text = words === oldWords ? old?.when : words;
    const found = await api("schedules", { do: "read", words: text, zone: zone.trim() || null, may_use_model });
    if (found) setLatest({ subject, reading: found });
  };
  useEffect(() => {
    // Half-typed words are often no time at all. Submitting the form says what is wrong.
    const timer = setTimeout(() => words.trim() && read(false).catch(() => {}), TYPING_PAUSE_MILLISECONDS);
    return () => clearTimeout(timer);
  }, [subject]);
  /** @param {Values} values */
  const submit = async ({ when, goal, ...values }) => {
    if (!when) {
      setAsking(true);
      return read(true).finally(() => setAsking(false));
    }
    await api("schedules", { do: "save", ...values, when, goal: goal ?? "", id: old?.id, revision: old?.revision });
    onClose();
  };
  /** @param {(text: string) => void} set */
  const into = (set) => (/** @type {FieldEvent} */ event) => set(event.currentTarget.value);
  return html`<${Dialog} title=${old ? "Edit the schedule" : "Add a schedule"} onClose=${onClose}>
    <${Form} class="body" onSubmit=${submit}>
      <${Field}
        label="What to do"
        name="goal"
        rows="2"
        initial=${old?.goal}
        placeholder="Remind me: water the ferns"
        required
      />
      <${Field}
        label="When"
        name="words"
        value=${words}
        onInput=${into(setWords)}
        placeholder="weekdays at 7:30"
        hint="In your own words and language, or as a cron line."
        required
      />
      <div role="status" class="reading">
        ${isAsking ? html`<span class="state busy">Reading the time</span>` : reading && html`<${Meanings} key=${subject} reading=${reading} />`}
      </div>
      <${Field}
        label="Time zone"
        name="zone"
        value=${zone}
        onInput=${into(setZone)}
        suggestions=${Intl.supportedValuesOf("timeZone")}
        placeholder="The server's"
      />
      <${AssignmentFields} agent=${old?.agent} to=${old?.to} />
      <${DialogActions} verb=${reading?.options.length ? "Save" : "Show its runs"} onCancel=${onClose} />
    <//>
  <//>`;
}

/** @param {{reading: Reading}} props Of several meanings, none is chosen for the user. */
function Meanings({ reading: { question, options } }) {
  /** @param {Meaning} meaning */
  const runs = ({ description, runs }) =>
    html`<span class="runs"
      ><strong>${description}</strong>${runs.map((run) => html`<span>${fullTime(run)}</span>`)}</span
    >`;
  return html`<fieldset>
    <legend class=${question ? "question" : "unseen"}>${question ?? "Its next runs"}</legend>
    ${options.map((meaning) =>
      question
        ? html`<label class="meaning"
            ><input type="radio" name="when" value=${meaning.when} required />${runs(meaning)}</label
          >`
        : html`<div class="meaning"><input type="hidden" name="when" value=${meaning.when} />${runs(meaning)}</div>`,
    )}
    ${options.length > 0 && html`<small>The runs are shown in your time zone, ${browserZone()}.</small>`}
  </fieldset>`;
}
