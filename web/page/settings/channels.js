// The chat channels, their users, and pairing.

import { api } from "../api.js";
import { useLive } from "../live.js";
import { Button, html } from "../ui.js";
import { SERVICES, useAgentOptions } from "./choices.js";
import { Entries, Entry, ListTrouble, RemoveButton, RowButton, Section, shortTime, useTest } from "./entry.js";
import { SecretSetting, Setting, useSettings } from "./setting.js";

/** @import {State} from "./entry.js" */
/** @import {Settings} from "./setting.js" */

/**
 * @typedef {{service: string, is_on: boolean, is_connected: boolean, users: {id: string, is_listed: boolean}[],
 *   error: string | null, undelivered: number, used_by: string[]}} Channel
 * @typedef {{code: string, expires: number}} PairingCode
 */

export function Channels() {
  const { data, error } = useLive("channels");
  const settings = useSettings().data;
  if (!data || !settings) return html`<${ListTrouble} error=${error} />`;
  const { channels, codes } = /** @type {{channels: Channel[], codes: PairingCode[]}} */ (data);
  return html`<${ListTrouble} error=${error} />
    <${Section}
      title="Channels"
      note="Reach your assistant from a phone. Give it a bot's token, and then pair. Nobody else is answered."
      action=${codes.length === 0 && html`<${Button} onClick=${() => api("channels", { do: "pair" })}>Pair a person<//>`}
    >
      ${codes.length > 0 && html`<${Pairing} codes=${codes} />`}
      <${Entries}
        >${channels.map((it) => html`<${ChannelRow} key=${it.service} channel=${it} settings=${settings} />`)}<//
      >
    <//>`;
}

/** @param {{codes: PairingCode[]}} props */
function Pairing({ codes }) {
  return html`<div class="notice" role="status">
    <strong>Send this code to your bot</strong>
    ${codes.map(
      ({ code, expires }) =>
        html`<pre class="secret">${code}</pre>
          <small>It holds until ${shortTime(expires)}, and admits one person to all that you can do.</small>`,
    )}
    <div class="row end">
      <${Button} onClick=${() => api("channels", { do: "cancel_pairing" })}>Cancel the pairing<//>
    </div>
  </div>`;
}

/** @param {{channel: Channel, settings: Settings}} props */
function ChannelRow({ channel, settings }) {
  const { service, is_on, users, error, undelivered, used_by } = channel;
  const name = SERVICES[service];
  const test = useTest(() => /** @type {Promise<string>} */ (api("channels", { do: "test", service })));
  const agents = useAgentOptions();
  /** @param {string} key */
  const own = (key) => ({ settings, name: `channels.${service}.${key}` });
  /** @param {Channel["users"][number]} user */
  const userRow = ({ id, is_listed }) =>
    html`<${Entry}
      key=${id}
      title=${id}
      facts=${[is_listed ? "listed in config.toml" : "paired"]}
      actions=${
        !is_listed &&
        html`<${RemoveButton}
          name=${`user ${id}`}
          note="Their tasks are cancelled, and the schedules that report to them are paused."
          onRemove=${() => api("channels", { do: "unpair", service, user: id })}
        />`
      }
    />`;
  return html`<${Entry}
    title=${name}
    state=${test.isRunning ? test.state : stateOf(channel)}
    facts=${[is_on && users.length === 0 && "nobody is paired"]}
    errors=${[error, test.error]}
    actions=${is_on && html`<${RowButton} verb="Test" name=${name} onClick=${test.run} />`}
  >
    ${test.value && html`<p class="note" role="status">${test.value}</p>`}
    ${
      undelivered > 0
        ? html`<p class="note">The <a href="#inbox">inbox</a> has what was not delivered, to send again or discard.</p>`
        : error && html`<p class="note">Check the token. claw keeps trying.</p>`
    }
    ${users.length > 0 && html`<div class="nested"><${Entries}>${users.map(userRow)}<//></div>`}
    <details class="more">
      <summary>Set up ${name}</summary>
      <${SecretSetting} ...${own("token")} label=${`${name} token`} usedBy=${used_by} />
      ${
        service === "whatsapp" &&
        html`<${Setting} ...${own("phone_id")} label="Phone number ID" />
          <${SecretSetting} ...${own("app_secret")} label="App secret" />
          <${SecretSetting} ...${own("verify_token")} label="Verify token" />`
      }
      <${Setting} ...${own("agent")} label=${`Agent on ${name}`} options=${agents} />
    </details>
  <//>`;
}

/**
 * @param {Channel} channel
 * @returns {State}
 */
function stateOf({ is_on, is_connected, error, undelivered }) {
  if (!is_on) return ["Off", "idle"];
  if (error) return [is_connected && undelivered > 0 ? "Not delivering" : "Not working", "bad"];
  return is_connected ? ["Connected", "good"] : ["Connecting", "busy"];
}
