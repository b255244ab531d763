// Logs in, lists the conversations, and joins the parts of the page.

import { api } from "./api.js";
import { openConversation, send, stop, suggestion } from "./chat.js";
import { startComposer } from "./composer.js";
import { byId, fill, icon, make, toast } from "./dom.js";
import { firstModel, models, refreshModels } from "./models.js";
import { openSettings, startSettings } from "./settings.js";

const SUGGESTIONS = [
  "What is in this folder?",
  "Remember that I prefer short answers",
  "Search the web for today's weather in Oslo",
];
const search = /** @type {HTMLInputElement} */ (byId("search"));

async function route() {
  const token = location.hash.match(/^#token=(\w+)/)?.[1];
  if (token) {
    history.replaceState(null, "", "/");
    localStorage.setItem("token", token);
  }
  if (byId("app").hidden) {
    await api("conversations?q=");
    [byId("app").hidden, byId("locked").hidden] = [false, true];
    refreshModels().finally(drawWelcome);
  }
  showSidebar(false);
  await openConversation(Number(location.hash.slice(1)) || null);
  if (matchMedia("(hover: hover)").matches) byId("message").focus();
}

async function drawList() {
  const query = search.value;
  const all = /** @type {import("./api.js").Listed[]} */ (await api(`conversations?q=${encodeURIComponent(query)}`));
  const rows = all.map(({ id, title, updated, is_busy }) => {
    const [href, when] = [
      `#${id}`,
      new Date(updated).toLocaleDateString(undefined, { day: "numeric", month: "short" }),
    ];
    const link = make(
      "a",
      { href, title, ariaCurrent: location.hash === href ? "page" : null },
      make("span", {}, title),
      make("small", {}, is_busy ? "at work" : when),
    );
    return make("li", {}, link);
  });
  if (query === search.value)
    fill(
      byId("conversations"),
      ...rows,
      query && !rows.length && make("li", { className: "note" }, "Nothing matches."),
    );
}

function drawWelcome() {
  const isHere = !models.current?.includes("/") || models.installed.some(({ name }) => name === models.current);
  const greeting = () => [
    make("h2", {}, "What can I do for you?"),
    make(
      "p",
      {},
      `${isHere ? "The model runs on this machine." : "Your messages go to the model's server."} Changes and commands wait for your approval.`,
    ),
    make("div", { className: "suggestions" }, ...SUGGESTIONS.map(suggestion)),
  ];
  fill(
    byId("welcome"),
    make("img", { src: "/assets/icon.svg", alt: "" }),
    ...(models.current ? greeting() : firstModel(() => openSettings("Models"))),
  );
  byId("model").textContent = models.current ?? "No model";
}

/** @param {boolean} isOpen On a narrow screen, where it covers the conversation. */
function showSidebar(isOpen) {
  byId("app").classList.toggle("with-sidebar", isOpen);
  byId("menu").ariaExpanded = `${isOpen}`;
}

/** @param {KeyboardEvent} event */
function shortcut(event) {
  if (document.querySelector("dialog[open]")) return;
  if (event.key === "Escape") return byId("app").matches(".with-sidebar") ? showSidebar(false) : stop();
  if (event.altKey && event.code === "KeyN") byId("new").click();
  else if ((event.ctrlKey || event.metaKey) && event.key === "k") (showSidebar(true), search.focus());
  else return;
  event.preventDefault();
}

for (const element of document.querySelectorAll("[data-icon]"))
  element.prepend(icon(element.getAttribute("data-icon") ?? ""));
addEventListener("unhandledrejection", ({ reason }) => byId("locked").hidden && toast(reason.message, true));
addEventListener("locked", () => ([byId("app").hidden, byId("locked").hidden] = [true, false]));
addEventListener("conversations", drawList);
addEventListener("models", drawWelcome);
addEventListener("hashchange", route);
addEventListener("keydown", shortcut);
search.oninput = drawList;
byId("stop").onclick = stop;
byId("menu").onclick = () => (showSidebar(true), byId("new").focus());
byId("shade").onclick = byId("new").onclick = byId("conversations").onclick = () => showSidebar(false);
byId("model").onclick = () => openSettings("Models");
byId("open-tasks").onclick = () => openSettings("Tasks");
byId("open-settings").onclick = () => openSettings("Models");
startComposer(send);
startSettings();
route();
