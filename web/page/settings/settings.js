// The settings screen. Each change holds from the next message.

import { useEffect } from "preact/hooks";
import { ScreenHeader, html } from "../ui.js";
import { Agents } from "./agents.js";
import { Approvals } from "./approvals.js";
import { Channels } from "./channels.js";
import { General, Identity, Web } from "./general.js";
import { McpServers } from "./mcp.js";
import { Memory } from "./memory.js";
import { Models } from "./models.js";
import { Providers } from "./providers.js";
import { Skills } from "./skills.js";
import { Webhooks } from "./webhooks.js";

export { FirstModel } from "./models.js";

const TABS = /** @type {const} */ ([
  ["general", "General", General],
  ["models", "Models", Models],
  ["providers", "Providers", Providers],
  ["agents", "Agents", Agents],
  ["identity", "Identity", Identity],
  ["memory", "Memory", Memory],
  ["skills", "Skills", Skills],
  ["web", "Web", Web],
  ["mcp", "MCP servers", McpServers],
  ["channels", "Channels", Channels],
  ["webhooks", "Webhooks", Webhooks],
  ["approvals", "Approvals", Approvals],
]);

/** @param {{route: string[]}} props */
export function Settings({ route }) {
  const [current, , Panel] = TABS.find(([id]) => id === route[1]) ?? TABS[0];
  useEffect(
    () => document.querySelector(".tabs [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" }),
    [current],
  );
  return html`<${ScreenHeader} title="Settings" />
    <div class="settings">
      <nav class="tabs" aria-label="Settings">
        ${TABS.map(
          ([id, label]) =>
            html`<a class="place" href=${`#settings/${id}`} aria-current=${id === current ? "page" : null}
              >${label}</a
            >`,
        )}
      </nav>
      <div class="scroller" key=${current}>
        <div class="column sections"><${Panel} /></div>
      </div>
    </div>`;
}
