// The shell of the page: the login, the sidebar, and the screen that the address names.

import { render } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Chat } from "./chat/chat.js";
import { ConversationList } from "./chat/list.js";
import { listen, startEvents } from "./events.js";
import { Inbox, InboxLinks } from "./inbox/inbox.js";
import { Settings } from "./settings/settings.js";
import { Icon, html, isComposing, toast } from "./ui.js";

/** Returns the parts of the address: `#12` is a conversation, and `#settings/models` a tab of the settings. */
function currentRoute() {
  const token = location.hash.match(/^#token=(\w+)/)?.[1];
  if (token) {
    localStorage.setItem("token", token);
    history.replaceState(null, "", "/");
  }
  return location.hash.slice(1).split("/");
}

/**
 * @param {string} type
 * @param {(event: any) => unknown} listener
 */
function useWindowEvent(type, listener) {
  useEffect(() => {
    addEventListener(type, listener);
    return () => removeEventListener(type, listener);
  });
}

function App() {
  const [route, setRoute] = useState(currentRoute);
  const [refusedToken, setRefusedToken] = useState(/** @type {string | null} */ (null));
  useWindowEvent("hashchange", () => setRoute(currentRoute()));
  useWindowEvent("locked", () => setRefusedToken(localStorage.getItem("token")));
  if (refusedToken !== localStorage.getItem("token") && localStorage.getItem("token")) {
    return html`<${Shell} route=${route} />`;
  }
  return html`<main class="welcome">
    <img src="/assets/icon.svg" alt="" />
    <h1>This assistant is private</h1>
    <p>Run <code>claw open</code> in a terminal, or use the link that <code>claw serve</code> printed.</p>
  </main>`;
}

/** @param {{route: string[]}} props */
function Shell({ route }) {
  const [hasSidebar, setSidebar] = useState(false);
  const [isConnected, setConnected] = useState(true);
  useEffect(() => listen((event) => event.kind === "connection" && setConnected(event.isOpen)), []);
  useEffect(() => void (hasSidebar && document.getElementById("search")?.focus()), [hasSidebar]);
  useWindowEvent("open-sidebar", () => setSidebar(true));
  useWindowEvent("keydown", (/** @type {KeyboardEvent} */ event) => {
    if (isComposing(event) || document.querySelector("dialog[open], [popover=auto]:popover-open")) return;
    if (event.key === "Escape") return hasSidebar ? setSidebar(false) : dispatchEvent(new Event("stop"));
    if (event.altKey && event.code === "KeyN") {
      location.hash = "";
    } else if ((event.ctrlKey || event.metaKey) && event.key === "k") {
      setSidebar(matchMedia("(width < 46rem)").matches);
      document.getElementById("search")?.focus();
    } else return;
    event.preventDefault();
  });
  const [screen] = route;
  const id = /^\d+$/.test(screen) ? Number(screen) : null;
  const Screen = screen === "settings" ? Settings : id !== null || screen === "" ? Chat : Inbox;
  /** @param {MouseEvent & {target: Element}} event */
  const closeAfterLink = (event) => event.target.closest("a") && setSidebar(false);
  return html`<div id="app" class=${hasSidebar ? "with-sidebar" : ""}>
    <nav id="sidebar" aria-label="Main" onClick=${closeAfterLink}>
      <div class="brand"><img src="/assets/icon.svg" alt="" />claw</div>
      <a class="button" href="#" aria-keyshortcuts="Alt+N"><${Icon} name="plus" />New conversation</a>
      <div><${InboxLinks} route=${route} /></div>
      <${ConversationList} current=${id} />
      <a class="place" href="#settings" aria-current=${screen === "settings" ? "page" : null}>
        <${Icon} name="sliders" />Settings
      </a>
    </nav>
    <div id="shade" onClick=${() => setSidebar(false)}></div>
    <main>
      ${
        !isConnected &&
        html`<p class="offline" role="alert">claw does not answer. Start it with <code>claw serve</code>.</p>`
      }
      <${Screen} route=${route} id=${id} />
    </main>
  </div>`;
}

addEventListener("unhandledrejection", ({ reason }) => reason?.status !== 401 && toast(reason.message, true));
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
render(html`<${App} />`, /** @type {HTMLElement} */ (document.getElementById("root")));
startEvents();
