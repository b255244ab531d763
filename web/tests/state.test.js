// The server owns the state: every tab shows it, and a stale tab or a double click changes nothing twice.

import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { STREAMING, Claw } from "./support/claw.js";
import { pause } from "./support/model.js";
import { User, launch } from "./support/user.js";

const browser = await launch();
after(() => browser.close());

/** @param {string} path */
const writing = (path) => ({ call: "file_write", with: { path, content: "Hello\n" } });

test("two tabs share one stream, and show what any process changes", async (t) => {
  const claw = await Claw.start(t, { config: STREAMING });
  const [one, two] = [await User.open(t, browser, claw), await User.open(t, browser, claw)];
  const wait = pause();
  claw.model.will(["Tides come of ", wait, "the moon."]);
  await one.enters("Message", "Why are there tides?");
  await two.clicks("Why are there tides?");
  await two.sees("Tides come of", ".prose");
  assert.equal(claw.relay.streams, 1);
  await two.page.close();
  wait.resume();
  await one.sees("Tides come of the moon.");

  await claw.run("run", "Book the dentist");
  await one.sees("Book the dentist", "#conversations");
  await one.types("Search", "DENT");
  await one.seesNo("tides", "#conversations");
  await one.sees("Book the dentist", "#conversations");
  await one.types("Search", "ntist");
  await one.sees("Nothing matches");

  await claw.kill();
  await one.sees("claw does not answer");
  await claw.serve();
  await one.seesNo("claw does not answer");
});

test("undo belongs to its own turn, is whole, is marked in every tab, and the model is told", async (t) => {
  const claw = await Claw.start(t);
  const exists = (/** @type {string} */ path) => existsSync(join(claw.folder, path));
  const [one, two] = [await User.open(t, browser, claw), await User.open(t, browser, claw)];
  claw.model.will(writing("a.txt"), writing("b.txt"), "Nothing to do.", "Both are there.");
  await one.enters("Message", "Write the greetings");
  await one.sees("a.txt", ".card");
  await one.doubleClicks("Allow");
  await one.sees("b.txt", ".card");
  // The same words in another conversation, between the two approvals.
  await two.enters("Message", "Write the greetings");
  await two.sees("Nothing to do.");
  await two.seesNo("Undo");
  assert.deepEqual([exists("a.txt"), exists("b.txt")], [true, false]);
  await one.clicks("Allow");
  await one.sees("Both are there.");

  await two.goesTo("1");
  await two.clicks("Undo");
  await one.clicks("Undo");
  await one.sees("Take these changes back?");
  await one.doubleClicks("Undo");
  await one.sees("Undone");
  assert.deepEqual([exists("a.txt"), exists("b.txt")], [false, false]);
  // The other tab's dialog is stale by now.
  claw.write("a.txt", "Mine");
  await two.clicks("Undo");
  await two.sees("taken back");
  await two.sees("Undone");
  assert.equal(readFileSync(join(claw.folder, "a.txt"), "utf8"), "Mine");

  await one.enters("Message", "What is there now?");
  await one.sees("Over.");
  assert.match(claw.model.lastPrompt(), /has undone this[^"]*Created a.txt, b.txt/);
  await one.clicks("Redo");
  await one.sees("Make these changes again?");
  await one.clicks("Redo");
  await one.sees("a.txt has changed since");
  assert.equal(exists("b.txt"), false);
});

test("a stale tab overwrites nothing", async (t) => {
  const claw = await Claw.start(t);
  const one = await User.open(t, browser, claw);
  claw.model.will("First answer.", "Second answer.");
  await one.enters("Message", "One");
  await one.sees("First answer.");
  const two = await User.open(t, browser, claw, "1");
  await two.clicks("More");
  await two.clicks("Rename");
  await one.clicks("More");
  await one.clicks("Rename");
  await one.enters("Title", "Harbour");
  await one.sees("Harbour", "h1");
  await two.enters("Title", "Stale");
  await two.sees("changed elsewhere");
  await two.reads("Title", "Stale");
  await two.clicks("Cancel");
  await two.sees("Harbour", "h1");

  // The second tab's retry is held up until the first has gone on.
  const delay = pause();
  claw.relay.interfere = (method) => (method === "POST" ? ((claw.relay.interfere = () => {}), delay) : undefined);
  await two.clicks("Retry");
  await one.enters("Message", "Two");
  await one.sees("Second answer.");
  await one.control("Retry");
  delay.resume();
  await two.sees("changed in the meantime");
  const { title, turns } = await claw.api("conversations/1");
  assert.deepEqual([title, turns.length, turns[0].versions.length], ["Harbour", 2, 1]);
});
