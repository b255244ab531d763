// The settings dialog. Each change is saved at once, and holds from the next message.

import { api } from "./api.js";
import { schedules, tasks } from "./background.js";
import { agents, channels, providers, webhooks } from "./connections.js";
import { change, choice, faults, field, fileEditor, item, line, removal, set, settings, toggle } from "./controls.js";
import { button, byId, fill, form, make, toast } from "./dom.js";
import { modelsPanel, refreshModels } from "./models.js";

/** @import {Child} from "./dom.js" */

/** @type {Record<string, () => Promise<Child[]>>} */
const PANELS = {
  Tasks: tasks,
  Schedules: schedules,
  Channels: channels,
  Agents: agents,
  Webhooks: webhooks,
  Models: async () => (await refreshModels(), modelsPanel()),
  Providers: providers,
  General: general,
  Web: web,
  Identity: identity,
  Memory: memory,
  Skills: skills,
  MCP: servers,
};
const PROVIDERS = ["Tavily", "Brave", "SearXNG", "DuckDuckGo"];
const dialog = /** @type {HTMLDialogElement} */ (byId("settings"));
let current = "Models";

export function startSettings() {
  const names = Object.keys(PANELS);
  fill(
    byId("tabs"),
    ...names.map((name) =>
      make(
        "button",
        { role: "tab", id: `tab-${name}`, "aria-controls": "panel", onclick: () => openSettings(name) },
        name,
      ),
    ),
  );
  byId("tabs").onkeydown = ({ key }) => {
    const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[key];
    if (step) openSettings(names.at((names.indexOf(current) + step) % names.length));
  };
  addEventListener("models", () => dialog.open && current === "Models" && fill(byId("panel"), ...modelsPanel()));
  addEventListener("panel", () => dialog.open && openSettings());
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
}

export async function openSettings(name = current) {
  current = name;
  for (const tab of byId("tabs").children)
    Object.assign(tab, { ariaSelected: `${tab.textContent === name}`, tabIndex: tab.textContent === name ? 0 : -1 });
  byId("panel").setAttribute("aria-labelledby", `tab-${name}`);
  if (!dialog.open) dialog.showModal();
  byId(`tab-${name}`).focus();
  const content = await PANELS[name]().catch((error) => faults([error.message]));
  if (name === current) fill(byId("panel"), ...content);
}

async function general() {
  const { values, workspace } = await api("settings");
  /** @param {string} theme */
  const setTheme = (theme) => localStorage.setItem("theme", (document.documentElement.dataset.theme = theme));
  return [
    field(
      "Workspace",
      line(values["serve.workspace"] ?? "", (path) => set("serve.workspace", path), workspace),
      "The folder that new conversations can read and, with your approval, change.",
    ),
    field("Theme", choice(localStorage.getItem("theme") ?? "", ["As the system", "Light", "Dark"], setTheme)),
    toggle("Let the model reason before each step, which is slower", values.think, (isOn) => set("think", isOn)),
  ];
}

async function web() {
  const { values, text, secret } = await settings();
  return [
    toggle("Let the assistant search and read the web", !values["web.off"], (isOn) => set("web.off", !isOn)),
    field(
      "Search first with",
      choice(values["web.provider"] ?? "", ["Whichever is set up", ...PROVIDERS], (name) => set("web.provider", name)),
      "DuckDuckGo needs no key, and is tried when the others fail.",
    ),
    secret("Tavily key", "web.tavily_key"),
    secret("Brave key", "web.brave_key"),
    text("SearXNG address", "web.searxng_url"),
    field(
      "Private addresses that it may reach",
      line(
        values["web.allow"].join(", "),
        (list) => set("web.allow", list.split(/[\s,]+/).filter(Boolean)),
        "localhost:3000, nas.lan",
      ),
    ),
  ];
}

async function identity() {
  const files = /** @type {import("./api.js").File[]} */ (await api("profile"));
  return [
    make("p", { className: "note" }, "These are part of every prompt, so keep them short."),
    ...files.filter((file) => file.template).map((file) => fileEditor(file)),
  ];
}

async function memory() {
  const [list, text] = [
    make("ul", { className: "list" }),
    make("input", { placeholder: "Something to remember", ariaLabel: "New note", required: true }),
  ];
  const query = make("input", { type: "search", placeholder: "Search", ariaLabel: "Search the memory" });
  const search = async () => {
    const asked = query.value;
    const found = await api(`memory?q=${encodeURIComponent(asked)}`);
    /** @param {{id: number, path: string, text: string}} note */
    const row = (note) =>
      item(
        note.text,
        note.path,
        removal(note.text, () => api("memory", { do: "forget", id: note.id }).then(search)),
      );
    if (asked === query.value)
      fill(
        list,
        ...found.faults.map((/** @type {string} */ fault) => item("Skipped", fault)),
        ...found.notes.map(row),
        !found.notes.length && item("Nothing here", ""),
      );
  };
  query.oninput = search;
  await search();
  return [
    form(
      () => change("memory", { do: "add", text: text.value }),
      make("div", { className: "row" }, text, make("button", {}, "Add")),
    ),
    query,
    list,
  ];
}

async function skills() {
  const found = await api("skills");
  const source = make("input", { placeholder: "A folder or a git URL", ariaLabel: "Skill to install", required: true });
  /** @param {{name: string, description: string, is_enabled: boolean}} skill */
  const row = ({ name, description, is_enabled }) =>
    item(
      name,
      description,
      toggle("On", is_enabled, (isOn) => api("skills", { do: "enable", name, is_enabled: isOn })),
      removal(name, () => change("skills", { do: "remove", name })),
    );
  const install = async () => {
    const { skipped } = await change("skills", { do: "install", source: source.value });
    toast(skipped.join("\n") || "Installed", skipped.length > 0);
  };
  return [
    make(
      "p",
      { className: "note" },
      "A skill is a set of instructions. It is used when a message matches its name or description.",
    ),
    form(install, make("div", { className: "row" }, source, make("button", {}, "Install"))),
    ...faults(found.faults),
    make("ul", { className: "list" }, ...found.skills.map(row)),
  ];
}

async function servers() {
  const [name, target] = [
    make("input", { required: true, name: "server" }),
    make("input", { required: true, spellcheck: false, name: "target" }),
  ];
  const secrets = make("textarea", { spellcheck: false, className: "source" });
  /** @param {{name: string, target: string, is_disabled: boolean}} server */
  const row = ({ name, target, is_disabled }) => {
    const test = async () => {
      toast(`Testing ${name}`);
      toast(`It works, with: ${(await api("mcp", { do: "test", name })).join(", ")}`);
    };
    return item(
      name,
      `${target}${is_disabled ? " (disabled)" : ""}`,
      button("Test", test),
      removal(name, () => change("mcp", { do: "remove", name })),
    );
  };
  return [
    make(
      "p",
      { className: "note" },
      "MCP servers give the assistant other programs' tools. Each call asks for your approval.",
    ),
    make("ul", { className: "list" }, ...(await api("mcp")).map(row)),
    form(
      () => change("mcp", { do: "add", name: name.value, target: target.value, secrets: secrets.value }),
      field("Name", name),
      field("Command or URL", target),
      field("Variables or headers", secrets, "One a line, as NAME=VALUE. They are not shown again."),
      make("button", { className: "primary" }, "Add server"),
    ),
  ];
}
