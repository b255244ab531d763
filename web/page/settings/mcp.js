// MCP servers, and the tools of each.

import { api } from "../api.js";
import { useLive } from "../live.js";
import { Button, html } from "../ui.js";
import {
  Entries,
  Entry,
  ListTrouble,
  RemoveButton,
  RowButton,
  Section,
  shortTime,
  stateOfUse,
  useTest,
} from "./entry.js";
import { Field, Toggle, editInDialog } from "./form.js";

/** @import {LatestUse} from "./entry.js" */
/** @import {Values} from "./form.js" */
/** @import {FieldEvent} from "./setting.js" */

/**
 * @typedef {{id: string, revision: string, target: string | null, is_enabled: boolean, secrets: string[],
 *   included: string[] | null, excluded: string[], used_by: string[], latest: LatestUse | null}} Server
 * @typedef {{name: string, description: string}} Tool
 */

export function McpServers() {
  const { data, error } = useLive("mcp", ["home", "server"]);
  const servers = /** @type {Server[]} */ (data ?? []);
  return html`<${ListTrouble} error=${error} />
    <${Section}
      title="MCP servers"
      note="They give the assistant other programs' tools. Each call asks for your approval."
      action=${html`<${Button} onClick=${() => edit()}>Add a server<//>`}
    >
      <${Entries} empty=${data && "There is none."}
        >${servers.map((it) => html`<${ServerRow} key=${it.id} server=${it} />`)}<//
      >
    <//>`;
}

/** @param {{server: Server}} props */
function ServerRow({ server }) {
  const { id, revision, target, is_enabled, included, excluded, used_by, latest } = server;
  const test = useTest(() => /** @type {Promise<Tool[]>} */ (api("mcp", { do: "test", id })));
  /** @type {(names: string[], tool: string) => boolean} */
  const has = (names, tool) => names.includes(tool) || names.includes("*");
  /** @param {object} order */
  const flip = (order) => (/** @type {FieldEvent} */ event) =>
    api("mcp", { ...order, id, is_enabled: event.currentTarget.checked });
  /** @param {Tool} tool */
  const toolRow = ({ name, description }) =>
    html`<${Entry}
      key=${name}
      title=${name}
      facts=${[description]}
      actions=${html`<${Toggle}
        label="On"
        aria-label=${`Offer ${name}`}
        checked=${has(included ?? ["*"], name) && !has(excluded, name)}
        onChange=${flip({ do: "enable_tool", tool: name })}
      />`}
    />`;
  return html`<${Entry}
    title=${id}
    facts=${[target, excluded.length > 0 && `without ${excluded.join(", ")}`, latest && `tried ${shortTime(latest.time)}`]}
    state=${test.isRunning ? test.state : is_enabled ? stateOfUse(latest) : ["Off", "idle"]}
    errors=${[latest?.error]}
    actions=${html`<${Toggle}
        label="On"
        aria-label=${`Use ${id}`}
        checked=${is_enabled}
        onChange=${flip({ do: "enable" })}
      />
      <${RowButton} verb="Show tools" name=${`of ${id}`} onClick=${test.run} />
      <${RowButton} verb="Edit" name=${id} onClick=${() => edit(server)} />
      <${RemoveButton} name=${id} usedBy=${used_by} onRemove=${() => api("mcp", { do: "remove", id, revision })} />`}
  >
    ${latest?.error && html`<p class="note">Check its command and variables with Edit. Show tools tries it again.</p>`}
    ${test.value && html`<div class="nested"><${Entries} empty="It has no tools.">${test.value.map(toolRow)}<//></div>`}
  <//>`;
}

/**
 * Adds or edits a server, and then tries it.
 * @param {Server} [old]
 */
async function edit(old) {
  /** @param {Values} values */
  const save = async ({ id, target, secrets }) => {
    await api("mcp", {
      do: "save",
      id: old?.id ?? id ?? "",
      target: target ?? "",
      secrets: secrets ?? "",
      revision: old?.revision,
    });
    return old?.id ?? id;
  };
  const stored = old?.secrets.length
    ? `Stored: ${old.secrets.join(", ")}. NAME= alone deletes one.`
    : "They are not shown again.";
  const id = await editInDialog(
    old ? `Edit ${old.id}` : "Add an MCP server",
    save,
    html`<${Field} label="Name" name="id" initial=${old?.id} readonly=${Boolean(old)} required />
      <${Field}
        label="Command or URL"
        name="target"
        required=${!old}
        placeholder=${old?.target && `${old.target} …`}
        hint=${old && "It may hold a key, so it is not shown. Leave this empty to keep it."}
      />
      <${Field}
        label="Variables or headers"
        name="secrets"
        class="source"
        rows="2"
        hint=${`One a line, as NAME=VALUE. ${stored}`}
      />`,
  );
  // The server's row shows how the test went.
  if (id) await Promise.allSettled([api("mcp", { do: "test", id })]);
}
