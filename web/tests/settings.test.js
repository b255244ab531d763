// Settings are checked where they are typed, nothing is overwritten, and whatever can be added can be changed and removed.

import assert from "node:assert/strict";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { Claw } from "./support/claw.js";
import { notesServer, stallingHub } from "./support/services.js";
import { User, launch } from "./support/user.js";

const browser = await launch();
after(() => browser.close());

/** @param {Claw} claw */
const configOf = (claw) => readFileSync(join(claw.home, "config.toml"), "utf8");

/**
 * Waits for a message that stands at the field with this label.
 * @param {User} user
 * @param {string} label
 * @param {string} message
 */
async function seesAt(user, label, message) {
  /** @type {(field: any, message: string) => boolean | undefined} */
  const check = (field, message) =>
    field.ariaInvalid === "true" &&
    document.getElementById(field.getAttribute("aria-describedby"))?.innerText.includes(message);
  await user.waitsFor(`"${message}" at "${label}"`, check, await user.control(label), message);
}

test("agents and providers are checked at the field, never overwritten, and missed when they go", async (t) => {
  const claw = await Claw.start(t, { config: '[[agents]]\nid = "meek"\ntools = "minimal"\nmodel = "scripted/two"' });
  const before = configOf(claw);
  const [one, two] = [
    await User.open(t, browser, claw, "settings/agents"),
    await User.open(t, browser, claw, "settings/agents"),
  ];
  await one.clicks("Add an agent");
  await one.enters("ID", "Meek");
  await seesAt(one, "ID", "exists already");
  await one.types("ID", "scribe");
  await one.enters("Workspace", "notes");
  await seesAt(one, "Workspace", "whole path");
  await one.types("Workspace", "");
  await one.enters("Denied tools", "shell, write");
  await seesAt(one, "Denied tools", "did you mean shell_run?");
  await one.looksAt("agent-form");
  assert.equal(configOf(claw), before);
  await one.types("Denied tools", "shell_run");
  await one.doubleClicks("Save");

  await two.clicks("Edit scribe");
  await one.clicks("Edit scribe");
  await one.enters("Description", "Keeps the minutes");
  await one.sees("Keeps the minutes", ".entry");
  await two.enters("Description", "From a stale tab");
  await two.sees("changed or removed elsewhere");
  await two.reads("Description", "From a stale tab");
  await two.clicks("Cancel");
  await two.clicks("Test scribe");
  await two.sees("Works");
  assert.deepEqual(configOf(claw).match(/scribe|Keeps|stale/g), ["scribe", "Keeps"]);

  await one.goesTo("settings/providers");
  await one.clicks("Add a provider");
  await one.types("Address", "not a url");
  await one.enters("Name", "scripted");
  await seesAt(one, "Name", "exists already");
  await one.enters("Name", "box");
  await seesAt(one, "Address", "no address");
  await one.types("Key", "first-key");
  await one.enters("Address", claw.model.url);
  await one.sees("Works");
  await one.clicks("Edit box");
  await one.clicks("More");
  await one.enters("Context window", "4096");
  await one.seesNo("Edit box", "dialog");
  assert.match(configOf(claw), /key = "first-key"\nctx = 4096/);
  await one.clicks("Show models of box");
  await one.clicks("Use box/two");
  await one.sees("In use");
  await one.looksAt("providers");
  await one.clicks("Remove scripted");
  await one.sees("The agent meek", "dialog");
  await one.looksAt("removal");
  await one.clicks("Remove anyway");
  await two.sees("agents.meek.model");
  await two.looksAt("agents");
});

test("a single setting is checked alike in the file, the terminal and the page, and a stale tab keeps its text", async (t) => {
  const claw = await Claw.start(t, { config: 'heartbeat.hours = "9am-5pm"' });
  const [one, two] = [await User.open(t, browser, claw, "settings"), await User.open(t, browser, claw, "schedules")];
  await one.sees("on the 24-hour clock");
  await one.looksAt("general");
  await assert.rejects(claw.run("config", "check"), { stdout: /heartbeat.hours: .*on the 24-hour clock/ });
  await assert.rejects(claw.run("config", "set", "heartbeat.hours", "early"), /on the 24-hour clock/);
  await two.clicks("Heartbeat and start");
  await seesAt(two, "Within these hours", "on the 24-hour clock");
  await two.enters("Within these hours", "09:00-17:00");
  await two.sees("Saved");
  await one.seesNo("24-hour");

  await one.goesTo("settings/web");
  await one.enters("SearXNG address", "not a url");
  await seesAt(one, "SearXNG address", "no address");
  await one.types("Private addresses", "mine.lan");
  await claw.run("config", "set", "web.allow", "theirs.lan");
  await one.page.keyboard.press("Enter");
  await seesAt(one, "Private addresses", "changed or removed elsewhere");
  await one.looksAt("web");
  assert.match(configOf(claw), /theirs.lan/);
  await one.clicks("Replace it with mine");
  await one.sees("Saved");
  assert.match(configOf(claw), /allow = \["mine.lan"\]/);

  await one.goesTo("settings/identity");
  await one.types("USER.md", "Sails a dinghy");
  await one.page.keyboard.press("Tab");
  await two.goesTo("settings/identity");
  await two.reads("USER.md", "Sails a dinghy");
  await two.looksAt("identity");
});

test("an MCP server's tools can be listed and switched off, and an approval forgotten", async (t) => {
  const [claw, url] = await Promise.all([Claw.start(t), notesServer(t)]);
  const user = await User.open(t, browser, claw, "settings/mcp");
  await user.clicks("Add a server");
  await user.types("Command or URL", url);
  await user.enters("Name", "notes");
  await user.sees("Not working");
  await user.clicks("Edit notes");
  await user.types("Variables or headers", "X-Key: right");
  await user.clicks("Save");
  await user.sees("Works");
  await user.clicks("Show tools");
  await user.clicks("Offer erase_note");
  await user.sees("without erase_note");
  await user.looksAt("mcp");
  assert.deepEqual((await claw.run("tools")).match(/notes_\w+/g), ["notes_read_note"]);

  await claw.run("approvals", "--allow-web");
  await user.goesTo("settings/approvals");
  await user.sees("sending queries and URLs");
  await user.looksAt("approvals");
  await user.clicks("Forget");
  await user.sees("Nothing is remembered");
  assert.equal((await claw.run("approvals")).trim(), "");
});

test("cancelling a download, a pairing or a new webhook leaves nothing behind", async (t) => {
  const hub = await stallingHub(t);
  const claw = await Claw.start(t, { model: null, env: { HF_ENDPOINT: hub.url } });
  const [one, two] = [await User.open(t, browser, claw), await User.open(t, browser, claw, "settings/models")];
  await two.enters("Any model", "hf.co/owner/slow");
  await two.sees("2 MB of 4 MB");
  await two.looksAt("models");
  await one.sees("your assistant needs a model");
  await one.looksAt("first-model");
  await one.clicks("Cancel the download");
  await hub.closed;
  await two.seesNo("2 MB of 4 MB");

  await two.goesTo("settings/channels");
  await two.clicks("Pair a person");
  await two.clicks("Cancel the pairing");
  await two.seesNo("Send this code");
  assert.deepEqual((await claw.api("channels")).codes, []);

  await two.goesTo("settings/webhooks");
  for (const button of ["Cancel", "Save"]) {
    assert.doesNotMatch(configOf(claw), /webhooks/);
    await two.clicks("Add a webhook");
    await two.types("ID", "push");
    await two.types("What to do", "Sum it up");
    await two.clicks(button);
  }
  await two.sees("shown only once");
  await two.clicks("Done");
  assert.equal((await fetch(`${claw.relay.target}/hooks/push`, { method: "POST" })).status, 401);
  await two.sees("refused for its token");
  await two.looksAt("webhooks");
});

test("notes page, and a search matches the start of a word", async (t) => {
  const claw = await Claw.start(t);
  const notes = [
    "Call the dentist",
    "Vote for a president",
    ...Array.from({ length: 110 }, (_, number) => `Note ${number}`),
  ];
  mkdirSync(join(claw.home, "memory"), { recursive: true });
  writeFileSync(join(claw.home, "memory/2020-01-01.md"), notes.map((note) => `- ${note}\n`).join(""));
  const user = await User.open(t, browser, claw, "settings/memory");
  for (const first of ["Note 109", "Note 79", "Note 49"]) {
    await user.sees(first);
    await user.clicks("Older");
  }
  await user.sees("president");
  await user.types("Search the memory", "dent");
  await user.seesNo("president");
  await user.sees("Call the dentist");
  await user.looksAt("memory");
  await user.goesTo("settings/skills");
  await user.enters("Skill to install", join(claw.root, "nowhere"));
  await seesAt(user, "Skill to install", "nowhere");
  await user.looksAt("skills");
});
