// The panels of channels, agents, webhooks and providers.

import { api } from "./api.js";
import { assignment } from "./background.js";
import { change, choice, faults, field, folded, item, removal, select, set, settings, toggle } from "./controls.js";
import { ask, button, fill, form, make, toast } from "./dom.js";
import { models, refreshModels } from "./models.js";

/**
 * @typedef {{id: string, description: string | null, workspace: string | null, model: string | null, tools: string,
 *   approve: string, deny: string[], spawn: string[]}} Agent
 */

const SERVICES = /** @type {Record<string, string>} */ ({
  telegram: "Telegram",
  discord: "Discord",
  whatsapp: "WhatsApp",
});

/** @param {string} text */
function words(text) {
  return text.split(/[\s,]+/).filter(Boolean);
}

export async function channels() {
  const [all, { text, secret }] = await Promise.all([api("channels"), settings()]);
  const pair = async () => {
    const code = await api("channels", { do: "pair" });
    await ask(
      "Send this code to your bot",
      "Done",
      make("pre", {}, code),
      make("p", {}, "It holds for an hour, and admits one person to all that you can do."),
    );
    dispatchEvent(new Event("panel"));
  };
  /** @param {{service: string, is_on: boolean, users: string[], fault: string | null}} channel */
  const section = ({ service, is_on, users, fault }) =>
    folded(
      `${SERVICES[service]}: ${!is_on ? "off" : fault ? "not working" : "on"}`,
      ...faults(fault ? [fault] : []),
      secret(`${SERVICES[service]} token`, `channels.${service}.token`),
      ...(service === "whatsapp"
        ? [
            text("Phone number ID", "channels.whatsapp.phone_id"),
            secret("App secret", "channels.whatsapp.app_secret"),
            secret("Verify token", "channels.whatsapp.verify_token"),
          ]
        : []),
      users.length > 0 &&
        make(
          "ul",
          { className: "list" },
          ...users.map((user) =>
            item(
              user,
              "is served",
              removal(user, () => change("channels", { do: "unpair", service, user })),
            ),
          ),
        ),
      make(
        "div",
        {},
        button(`Test ${SERVICES[service]}`, async () => toast(await api("channels", { do: "test", service }))),
      ),
    );
  return [
    make(
      "p",
      { className: "note" },
      "Reach your assistant from a phone. Give it a bot's token, and then pair. Nobody else is answered.",
    ),
    ...all.map(section),
    make("div", {}, button("Pair a person", pair, "primary")),
  ];
}

export async function agents() {
  const place = make("div");
  /** @param {Agent} [agent] What the form has no field for is kept. */
  const edit = (agent) => {
    /** @param {string | null | undefined} value */
    const input = (value) => make("input", { value: value ?? "" });
    const [id, description, workspace, model] = [agent?.id, agent?.description, agent?.workspace, agent?.model].map(
      input,
    );
    const [deny, spawn] = [agent?.deny, agent?.spawn].map((list) => input(list?.join(", ")));
    const tools = Object.assign(select(["full", "coding", "web", "minimal"]), { value: agent?.tools ?? "full" });
    const approve = Object.assign(select(["nothing", "changes", "commands"]), { value: agent?.approve ?? "nothing" });
    const entry = () => ({
      ...agent,
      id: id.value.trim(),
      description: description.value || null,
      workspace: workspace.value.trim() || null,
      model: model.value.trim() || null,
      tools: tools.value,
      approve: approve.value,
      deny: words(deny.value),
      spawn: words(spawn.value),
    });
    fill(
      place,
      form(
        () => change("agents", { do: "save", entry: entry() }),
        field("ID", Object.assign(id, { required: true, readOnly: Boolean(agent) })),
        field("Description", description),
        field("Workspace", workspace),
        field("Model", model),
        field("Tools", tools),
        field("Denied tools", deny),
        field("Needs no approval for", approve, "This also holds while you are away."),
        field("Agents that it may start", spawn),
        make("button", { className: "primary" }, "Save agent"),
      ),
    );
    id.focus();
  };
  /** @param {Agent} agent */
  const row = (agent) =>
    item(
      agent.id,
      [agent.description, `${agent.tools} tools`, `approves ${agent.approve}`, agent.model].filter(Boolean).join(" · "),
      Object.assign(
        button("Edit", () => edit(agent)),
        { ariaLabel: `Edit ${agent.id}` },
      ),
      agent.id !== "main" && removal(agent.id, () => change("agents", { do: "remove", id: agent.id })),
    );
  return [
    make("ul", { className: "list" }, ...(await api("agents")).map(row)),
    fill(
      place,
      button("Add an agent", () => edit()),
    ),
  ];
}

export async function webhooks() {
  const [found, { agentField, toField, values }] = await Promise.all([api("webhooks"), assignment()]);
  const [id, goal] = [make("input", { required: true }), make("input", { required: true })];
  const add = async () => {
    const key = await change("webhooks", { do: "save", entry: { id: id.value.trim(), goal: goal.value, ...values() } });
    await ask(
      "This key is shown only once",
      "Done",
      make("pre", {}, key),
      make("p", {}, "Send it as a Bearer token, or sign the body with it in X-Hub-Signature-256."),
    );
  };
  /** @param {{id: string, goal: string}} hook */
  const row = ({ id, goal }) =>
    item(
      `/hooks/${id}`,
      goal,
      removal(id, () => change("webhooks", { do: "remove", id })),
    );
  return [
    make("p", { className: "note" }, "A POST to a webhook starts its goal, with the body as input."),
    make("ul", { className: "list" }, ...found.webhooks.map(row)),
    form(
      add,
      field("ID", id),
      field("What to do", goal),
      agentField,
      toField,
      make("button", { className: "primary" }, "Add webhook"),
    ),
    make("h3", {}, "Hooks"),
    make(
      "p",
      { className: "note" },
      "The programs in the folder hooks of claw's home are told of each start, conversation and call.",
    ),
    make("ul", { className: "list" }, ...found.hooks.map((/** @type {string} */ path) => item(path, ""))),
  ];
}

export async function providers() {
  const [names, { values, text }] = await Promise.all([api("providers"), settings()]);
  const [name, url] = [
    make("input", { required: true, placeholder: "ollama, lmstudio, vllm, openai, anthropic…" }),
    make("input"),
  ];
  const [key, listed] = [make("input", { type: "password", autocomplete: "off" }), make("ul", { className: "list" })];
  /** @param {string} model */
  const use = async (model) => (
    await api("models", { do: "use", name: model }),
    await refreshModels(),
    toast(`${model} is in use`)
  );
  /** @param {string} model */
  const modelRow = (model) =>
    item(
      model,
      model === models.current ? "In use" : "",
      Object.assign(
        button("Use", () => use(model)),
        { ariaLabel: `Use ${model}` },
      ),
    );
  /** @param {string} name */
  const row = (name) =>
    item(
      name,
      "",
      button("Show models", async () =>
        fill(listed, ...(await api("providers", { do: "models", name })).map(modelRow)),
      ),
      removal(name, () => change("providers", { do: "remove", name })),
    );
  return [
    make(
      "p",
      { className: "note" },
      "Other servers' models. Your messages, notes and what tools read go to the one that you use.",
    ),
    make("ul", { className: "list" }, ...names.map(row)),
    listed,
    form(
      () =>
        change("providers", {
          do: "add",
          name: name.value.trim(),
          url: url.value.trim() || null,
          key: key.value.trim() || null,
        }),
      field("Name", name),
      field("Address", url, "The ones named above need none."),
      field("Key", key),
      make("button", { className: "primary" }, "Add provider"),
    ),
    folded(
      "Advisor",
      text(
        "Advisor's model",
        "advisor.model",
        "Such as provider/model. It sees the goal, the list of files and the latest results. Empty means off.",
      ),
      field(
        "It plans ahead",
        choice(values["advisor.plan"].replace("complex", ""), ["For complex goals", "Always", "Never"], (plan) =>
          set("advisor.plan", plan),
        ),
      ),
      toggle("It helps when a run is stuck", values["advisor.rescue"], (isOn) => set("advisor.rescue", isOn)),
    ),
  ];
}
