// Every task, schedule and delivery shows its true state, its last error and the next step.

import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { STREAMING, Claw } from "./support/claw.js";
import { pause } from "./support/model.js";
import { telegram } from "./support/services.js";
import { User, launch } from "./support/user.js";

const browser = await launch();
after(() => browser.close());

test("a task starts once, asks in the inbox, outlasts Esc, and its result is announced in every tab", async (t) => {
  const claw = await Claw.start(t);
  const [one, two] = [await User.open(t, browser, claw, "tasks"), await User.open(t, browser, claw, "inbox")];
  await two.sees("Nothing needs you");
  claw.model.will(
    { call: "ask_user", with: { question: "Which colour?" } },
    { call: "file_write", with: { path: "colour.txt", content: "teal\n" } },
    "**Teal** is noted.",
  );
  await one.types("New task", "Find a colour for the dentist's room");
  await one.doubleClicks("Start");
  await two.enters("Your answer", "Teal");
  await two.sees("+teal");
  await two.sees("1", ".count");
  await two.looksAt("inbox-approval");

  await one.clicks("Find a colour", "main");
  await one.finds(".card");
  await one.page.keyboard.press("Escape");
  await one.page.keyboard.press("Escape");
  await one.goesTo("settings");
  await one.page.evaluate(() => {
    document.hasFocus = () => false;
    /** @param {string} _title @param {{body: string}} options */
    const record = function (_title, options) {
      document.body.dataset.notified = options.body;
    };
    Object.assign(window, { Notification: Object.assign(record, { permission: "granted" }) });
  });
  await two.doubleClicks("Allow");
  await two.sees("Teal is noted.", ".entry .prose");
  await one.finds("body[data-notified*='is noted']");
  assert.ok(existsSync(join(claw.folder, "colour.txt")));
  assert.equal((await claw.api("tasks")).tasks.length, 1);

  await two.clicks("Mark all as read");
  await two.sees("Nothing needs you");
  await two.looksAt("inbox-empty");
  await one.seesNo("1", ".count");
  await one.goesTo("tasks");
  await one.types("Search the tasks", "ntist");
  await one.sees("Nothing matches");
  await one.types("Search the tasks", "dent");
  await one.sees("Teal is noted.");
});

test("a task that is cancelled in one tab hangs up on its model, and can be tried again in the other", async (t) => {
  const claw = await Claw.start(t, { config: STREAMING });
  const [one, two] = [await User.open(t, browser, claw, "tasks"), await User.open(t, browser, claw, "tasks")];
  claw.model.will(["Let me see", pause()], "It is all in order.");
  await one.enters("New task", "Check the accounts");
  await one.clicks("Check the accounts", "main");
  await one.sees("Let me see");
  await two.clicks("Cancel task 1");
  await claw.model.abandoned;
  await one.sees("Stopped");
  await one.goesTo("tasks");
  await one.doubleClicks("Try again");
  await two.sees("It is all in order.");
  assert.equal(claw.model.requests.length, 2);
});

test("a typo in the settings, a provider's 401 and a refused delivery each show as what they are", async (t) => {
  const bot = await telegram(t);
  const claw = await Claw.start(t, { config: `channels.telegram = { token = "t", url = "${bot.url}", allow = [7] }` });
  const [one, two] = [
    await User.open(t, browser, claw, "inbox"),
    await User.open(t, browser, claw, "settings/providers"),
  ];
  claw.model.will({ status: 401 }, "The invoices are sorted.");
  bot.isBlocked = true;
  await claw.run("task", "start", "Sort the invoices", "--to", "telegram");
  await one.sees("Failed, will try again");
  await one.sees("401");
  await two.sees("Not working");
  assert.match(await claw.run("task", "list"), /retrying/);

  const file = join(claw.home, "config.toml");
  const sound = readFileSync(file, "utf8");
  writeFileSync(file, `modle = "x"\n${sound}`);
  await one.sees("line 1: unknown field `modle`");
  await one.sees("Held up by the settings");
  await two.sees("The settings cannot be read");
  await one.looksAt("inbox-blocked");
  writeFileSync(file, sound);
  await one.clicks("Try now");

  await one.sees("Done, not delivered");
  await one.looksAt("inbox-undelivered");
  await two.sees("Works");
  await two.goesTo("settings/channels");
  await two.sees("Not delivering");
  await two.sees("blocked by the user");
  await two.looksAt("channels");
  bot.isBlocked = false;
  await one.clicks("Resend");
  await two.sees("Connected");
  await one.seesNo("not delivered");
  await one.goesTo("tasks");
  await one.sees("The invoices are sorted.");
  await one.looksAt("tasks");
  assert.equal(bot.sent.length, 1);
});

test("a time in words is shown in the browser's zone before it is saved, and an ambiguous one is asked about", async (t) => {
  const claw = await Claw.start(t);
  const [one, two] = [await User.open(t, browser, claw, "inbox"), await User.open(t, browser, claw, "schedules")];
  await one.page.emulateTimezone("Asia/Tokyo");
  await one.goesTo("schedules");
  claw.model.replyTo = () =>
    JSON.stringify({ english: "Mondays at 9", kind: "repeating", days: ["monday"], clock: "9:00" });
  await one.clicks("Add a schedule");
  await one.types("What to do", "Remind me: water the ferns");
  await one.enters("When", "montags um 9");
  await one.sees("Which of these is meant?");
  await one.sees("9:00 PM", ".runs");
  await one.looksAt("schedule-form");
  await one.clicks("Save");
  assert.deepEqual((await claw.api("schedules")).schedules, []);
  await one.page.click(".meaning:last-of-type input");
  await one.doubleClicks("Save");
  await two.sees("Asia/Tokyo");
  const { schedules } = await claw.api("schedules");
  assert.equal(schedules.length, 1);
  assert.match(new Date(schedules[0].next).toUTCString(), /^Mon.* 12:00:00/);

  await two.clicks("Edit schedule 1");
  await one.clicks("Edit schedule 1");
  await one.types("When", "every 2 hours");
  await one.sees("Every 2h", ".runs");
  await one.clicks("Save");
  await one.sees("Every 2h", ".entry");
  await two.clicks("Save");
  await two.sees("changed or removed elsewhere");
  await two.clicks("Cancel");

  await two.clicks("Run now");
  await one.sees("Reminder: water the ferns", "#toast");
  await two.sees("Last run");
  await two.clicks("Heartbeat and start");
  await two.looksAt("schedules");
  await two.clicks("Remove schedule 1");
  await two.clicks("Remove");
  await one.sees("There is no schedule");

  await assert.rejects(claw.run("cron", "add", "montags um 9", "Go", "--yes"), /Which of these is meant/);
  await assert.rejects(claw.run("cron", "add", "montags um 09:00", "Go"), /(Mon .* 09:00[^]*){3}nothing is saved/);
  await claw.run("cron", "add", "montags um 09:00", "Go", "--yes");
  await one.sees("Monday", ".entry");
});
