// The bar above a conversation: its title, folder and model, and the menu of what can be done with it.

import { api, request } from "../api.js";
import { Field, editInDialog } from "../settings/form.js";
import { Button, Icon, IconButton, ScreenHeader, ask, download, html } from "../ui.js";
import { changeDraft, draftsOf } from "./drafts.js";
import { chooseFolder, chooseModel } from "./pickers.js";
import { discard } from "./uploads.js";

/** @import {Conversation, Models} from "./types.js" */

/**
 * @param {object} props
 * @param {number | null} props.id
 * @param {Conversation} [props.conversation]
 * @param {string} [props.folder]
 * @param {string | null} props.model Null for the default model.
 * @param {Models} [props.models]
 * @param {boolean} props.hasPanel
 * @param {() => void} props.onTogglePanel
 */
export function Header({ id, conversation, folder, model, models, hasPanel, onTogglePanel }) {
  /** @type {(set: "folder" | "model", was: string | null) => (to: string | null) => Promise<unknown>} */
  const saving = (set, was) => async (to) =>
    id === null ? changeDraft("new", { [set]: to ?? undefined }) : api(`conversations/${id}`, { set, to, was });
  const modelName = model ?? models?.current ?? "No model";
  return html`<${ScreenHeader} title=${id === null ? "New conversation" : (conversation?.title ?? "Conversation")}>
    ${
      folder &&
      html`<div class="choices">
          <${Button}
            class="quiet"
            title=${folder}
            aria-label=${`Folder: ${folder}`}
            onClick=${() => void chooseFolder(folder, saving("folder", folder))}
          >
            <${Icon} name="folder" /><span class="clipped">${folder.split(/[/\\]/).findLast(Boolean) ?? folder}</span>
          <//>
          ${
            models &&
            html`<${Button}
              class="quiet"
              title="Choose this conversation's model"
              aria-label=${`Model: ${modelName}`}
              onClick=${() => void chooseModel(models, model, saving("model", model))}
            >
              <${Icon} name="chip" /><span class="clipped">${modelName}</span>
            <//>`
          }
        </div>
        <${IconButton} icon="panel" label="Files and changes" aria-pressed=${hasPanel} onClick=${onTogglePanel} />`
    }
    ${conversation && html`<${Menu} conversation=${conversation} />`}
  <//>`;
}

/** @param {{conversation: Conversation}} props */
function Menu({ conversation: { id, title, given_title, is_pinned } }) {
  const path = `conversations/${id}`;
  const rename = () =>
    editInDialog(
      "Rename this conversation",
      (values) => api(path, { set: "title", to: values.title, was: given_title }),
      html`<${Field} label="Title" name="title" initial=${title} maxlength="120" autofocus />`,
    );
  /** @param {string} form */
  const save = async (form) =>
    download(await (await request(`${path}/export/${form}`)).blob(), `conversation-${id}.${form}`);
  const remove = async () => {
    const note = html`<p>Its files stay as they are, and its changes to them can no longer be undone.</p>`;
    if (!(await ask("Delete this conversation for good?", "Delete", note))) return;
    await api(path, undefined, { method: "DELETE" });
    draftsOf(id).forEach(discard);
    location.hash = "";
  };
  /** @type {[string, string, () => unknown][]} */
  const actions = [
    ["pin", is_pinned ? "Unpin" : "Pin to the top", () => api(path, { set: "pin", to: !is_pinned })],
    ["pen", "Rename", rename],
    ["save", "Export as Markdown", () => save("md")],
    ["save", "Export as JSON", () => save("json")],
    ["bin", "Delete", remove],
  ];
  const hiding = { class: "quiet", popovertarget: "conversation-menu", popovertargetaction: "hide" };
  return html`<button class="icon" aria-label="More" title="More" popovertarget="conversation-menu">
      <${Icon} name="more" />
    </button>
    <div id="conversation-menu" popover="auto">
      ${actions.map(
        ([icon, label, act]) => html`<${Button} ...${hiding} onClick=${act}><${Icon} name=${icon} />${label}<//>`,
      )}
    </div>`;
}
