// The agents, channels and models that a form offers.

import { useLive } from "../live.js";
import { html } from "../ui.js";
import { Field } from "./form.js";

/** @import {Option} from "./form.js" */

export const SERVICES = /** @type {Record<string, string>} */ ({
  telegram: "Telegram",
  discord: "Discord",
  whatsapp: "WhatsApp",
});

/** @returns {Option[]} The main agent has the empty value. */
export function useAgentOptions() {
  const agents = /** @type {{entry: {id: string}}[]} */ (useLive("agents", ["home"]).data ?? []);
  return [["", "main"], ...agents.slice(1).map(({ entry: { id } }) => /** @type {Option} */ ([id, id]))];
}

/** @returns {Option[]} The inbox alone has the empty value. */
export function useChannelOptions() {
  const channels = /** @type {{service: string, is_on: boolean}[]} */ (
    useLive("channels", ["home"]).data?.channels ?? []
  );
  const on = channels.filter(({ is_on }) => is_on);
  return [
    ["", "The inbox"],
    ...on.map(({ service }) => /** @type {Option} */ ([service, `The inbox and ${SERVICES[service]}`])),
  ];
}

export function useModelNames() {
  const installed = /** @type {{name: string, chats: boolean}[]} */ (useLive("models", ["home"]).data?.installed ?? []);
  return installed.filter(({ chats }) => chats).map(({ name }) => name);
}

/**
 * The fields that say who works, and where the result goes. One that has nothing to choose from is left out.
 * @param {{agent?: string | null, to?: string | null}} props
 */
export function AssignmentFields({ agent, to }) {
  const agents = useAgentOptions();
  const channels = useChannelOptions();
  const own = agent === "main" ? null : agent;
  return html`${(agents.length > 1 || own) && html`<${Field} label="Agent" name="agent" options=${agents} initial=${own} />`}
  ${(channels.length > 1 || to) && html`<${Field} label="Results go to" name="to" options=${channels} initial=${to} />`}`;
}
