// The screen of the schedules, the heartbeat, and what runs at each start.

import { api } from "../api.js";
import { useLive } from "../live.js";
import { useAgentOptions, useChannelOptions } from "../settings/choices.js";
import { Entries, Entry, ListTrouble, RemoveButton, RowButton, Section, faultLines } from "../settings/entry.js";
import { FileEditor, Setting, useSettings } from "../settings/setting.js";
import { Button, ScreenHeader, Trouble, html } from "../ui.js";
import { browserZone, editSchedule, fullTime } from "./schedule-editor.js";
import { LastRun } from "./task.js";

/** @import {Fault} from "../settings/entry.js" */
/** @import {ProfileFile} from "../settings/setting.js" */
/** @import {Task} from "./task.js" */

/**
 * @typedef {{id: number, revision: string, goal: string, agent: string | null, to: string | null, when: string,
 *   words: string | null, zone: string | null, folder: string | null, description: string | null, next: number | null,
 *   is_paused: boolean, source: string | null, last_run: Task | null, error: string | null, faults: Fault[]}} Schedule
 */

const HEARTBEAT = "HEARTBEAT.md";

export function Schedules() {
  const { data, error } = useLive("schedules");
  const schedules = /** @type {Schedule[]} */ (data?.schedules ?? []);
  return html`<${ScreenHeader} title="Schedules">
      <${Button} class="primary" onClick=${() => editSchedule()}>Add a schedule<//>
    <//>
    <div class="scroller">
      <div class="column sections">
        <${Section}>
          <${ListTrouble} error=${error} />
          ${faultLines(data?.faults ?? []).map((line) => html`<${Trouble} error=${line} />`)}
          <${Entries} empty=${data && "There is no schedule. You can also ask for one in a conversation."}>
            ${schedules.map((schedule) => html`<${ScheduleRow} key=${schedule.id} schedule=${schedule} />`)}
          <//>
        <//>
        <${Routines} />
      </div>
    </div>`;
}

/** @param {{schedule: Schedule}} props */
function ScheduleRow({ schedule }) {
  const { id, revision, goal, description, zone, next, agent, to, source, is_paused, last_run, error, faults } =
    schedule;
  const name = `schedule ${id}`;
  /** @type {(verb: string, order: string) => unknown} */
  const button = (verb, order) =>
    html`<${RowButton} verb=${verb} name=${name} onClick=${() => api("schedules", { do: order, id })} />`;
  const errors = [error, ...faultLines(faults)].filter(Boolean);
  const isHeldUp = last_run?.is_over === false && last_run.state !== "running";
  return html`<${Entry}
    title=${source === HEARTBEAT ? "Heartbeat" : goal}
    state=${is_paused ? ["Paused", "idle"] : errors.length > 0 ? ["Needs mending", "bad"] : isHeldUp ? ["Waits for its last run", "busy"] : ["On", "good"]}
    facts=${[description, zone !== browserZone() && zone, agent !== "main" && agent, to && `to ${to}`, source && `from ${source}`]}
    errors=${errors}
    actions=${html`${button("Run now", "run")} ${is_paused ? button("Resume", "resume") : button("Pause", "pause")}
    ${
      !source &&
      html`<${RowButton} verb="Edit" name=${name} onClick=${() => editSchedule(schedule)} />
        <${RemoveButton}
          name=${name}
          note=${goal}
          onRemove=${() => api("schedules", { do: "remove", id, revision })}
        />`
    }`}
  >
    ${next && !is_paused && html`<p class="note">Next run: ${fullTime(next)}</p>`}
    <${LastRun} task=${last_run} />
  <//>`;
}

function Routines() {
  const settings = useSettings().data;
  const files = /** @type {ProfileFile[] | undefined} */ (useLive("profile", ["home"]).data);
  const agents = useAgentOptions();
  const channels = useChannelOptions();
  if (!settings || !files) return null;
  /** @param {string} wanted */
  const file = (wanted) => files.find(({ name }) => name === wanted);
  const hasFault = settings.faults.some(({ key }) => key.startsWith("heartbeat."));
  return html`<details class="more">
    <summary>Heartbeat and start ${hasFault && html`<span class="state bad">Needs mending</span>`}</summary>
    <${FileEditor}
      file=${file(HEARTBEAT)}
      hint="What to check again and again. You hear of it only when there is something to say."
    />
    <div class="pair">
      <${Setting} settings=${settings} name="heartbeat.every" label="Every" />
      <${Setting} settings=${settings} name="heartbeat.hours" label="Within these hours" />
      <${Setting}
        settings=${settings}
        name="heartbeat.zone"
        label="In the time zone"
        placeholder="The server's"
        suggestions=${[browserZone()]}
      />
      <${Setting} settings=${settings} name="heartbeat.agent" label="As the agent" options=${agents} />
      <${Setting} settings=${settings} name="heartbeat.to" label="Its news goes to" options=${channels} />
    </div>
    <${FileEditor} file=${file("BOOT.md")} hint="What to do each time that the server starts." />
  </details>`;
}
