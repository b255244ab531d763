// The main path through a conversation, in both browsers, and what a conversation can show.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { Claw } from "./support/claw.js";
import { pause } from "./support/model.js";
import { PHONE, User, launch } from "./support/user.js";

const HOSTILE =
  "<script>window.ran = 1</script> <img src=x onerror='window.ran = 1'> ![a](/health) [b](javascript:window.ran=1)" +
  "\n\n```html\n</code><script>window.ran = 1</script>\n```";
const LONG_LINE = "greeting = Welcome to the harbour office, which is open on every weekday from nine until";

const chromium = await launch();
after(() => chromium.close());

for (const program of /** @type {const} */ (["chromium", "firefox-esr"])) {
  test(`a user talks, approves, reloads, undoes and deletes in ${program}`, async (t) => {
    const browser = program === "chromium" ? chromium : await launch(program);
    const claw = await Claw.start(t, { files: { "app.ini": `port = 80\n${LONG_LINE} five\n` } });
    const file = () => readFileSync(join(claw.folder, "app.ini"), "utf8");
    const user = await User.open(t, browser, claw);
    if (browser !== chromium) t.after(() => browser.close());
    /** @param {string} screen */
    const looks = (screen) => browser === chromium && user.looksAt(screen);
    await user.sees("What can I do for you?");
    await looks("welcome");

    claw.model.will(
      { call: "file_read", with: { path: "app.ini" } },
      { call: "file_edit", with: { path: "app.ini", find: "until five", replace: "until six" } },
      "The office now closes at **six**.",
    );
    await user.enters("Message", "We close at six now. Put that in app.ini");
    await user.sees("six", ".added mark");
    await looks("approval");
    assert.match(file(), /five/);
    await user.clicks("Allow");
    await user.sees("Changed app.ini.");
    assert.match(file(), /six/);

    // A provider's text is streamed only if it cannot turn out to be a tool call.
    await claw.run("config", "set", "no_tools", "true");
    const wait = pause();
    claw.model.will(["Here it is: ", wait, HOSTILE]);
    await user.attaches(claw.write("note.txt", "A note"));
    await user.enters("Message", "Say <b>something</b>");
    await user.sees("Here it is:");
    await user.page.reload();
    await user.sees("Here it is:");
    wait.resume();
    await user.sees("</code><script>window.ran = 1</script>");
    await user.control("Retry");
    const foreign = () => "ran" in window || !!document.querySelector(".turns :is(script, img, b, [href^=javascript])");
    assert.equal(await user.page.evaluate(foreign), false);

    await user.clicks("Files and changes");
    await user.sees("note.txt", ".panel");
    await looks("panel");
    await user.clicks("Undo", ".panel");
    await user.sees("Take these changes back?");
    await looks("undo");
    await user.clicks("Undo");
    await user.sees("Undone", ".turns");
    assert.match(file(), /five/);

    await user.clicks("More");
    await user.clicks("Delete");
    await user.sees("for good?");
    await user.clicks("Delete");
    await user.sees("What can I do for you?");
    assert.deepEqual((await claw.api("conversations")).conversations, []);
  });
}

test("an answer shows its passage, and a result as a table, a chart and a CSV file", async (t) => {
  const sales = "region,amount\nNorth,30\nSouth,-5\n=1+1,12\nEast,22\nWest,9\nTromsø,17\nNorth,4\n";
  const lease = `${"Nothing of note.\n".repeat(30)}The deposit is 900 euros.\n`;
  const claw = await Claw.start(t, { files: { "sales.csv": sales, "lease.txt": lease }, config: 'profile = "small"' });
  const user = await User.open(t, chromium, claw);
  const finish = (/** @type {string} */ answer) => ({ call: "finish", with: { answer } });
  const query = "SELECT region, sum(amount) AS total FROM sales GROUP BY region ORDER BY total DESC";
  claw.model.will(
    { call: "file_ask", with: { path: "sales.csv", question: "Total by region" } },
    `\`\`\`sql\n${query}\n\`\`\``,
    finish("Done."),
  );
  await user.enters("Message", "What is the total by region in sales.csv?");
  await user.sees(query, ".result");
  await user.sees("Tromsø", ".result td");
  await user.control("Retry");
  await user.looksAt("table");
  await user.clicks("Bar");
  await user.looksAt("bars");
  await user.clicks("Line");
  await user.finds(".plot circle");
  await user.looksAt("line");
  const csv = await user.downloads("Save as CSV");
  assert.equal(csv, "\ufeffregion,total\nNorth,34\nEast,22\nTromsø,17\n'=1+1,12\nWest,9\nSouth,-5\n");

  const question = { path: "lease.txt", question: "How much is the deposit?" };
  claw.model.replies = [{ call: "file_ask", with: question }, "The deposit is 900 euros.", finish("It is 900 euros.")];
  await user.enters("Message", "How much is the deposit in lease.txt?");
  await user.clicks("lease.txt", "[aria-label=Sources]");
  await user.sees("The deposit is 900 euros.", ".cited");
  await user.looksAt("passage");
});

test("a conversation has its own folder and model, and can be pinned", async (t) => {
  const claw = await Claw.start(t, { files: { "taxes/receipt.txt": "" } });
  const user = await User.open(t, chromium, claw);
  await user.clicks("Folder:");
  await user.enters("Path", join(claw.folder, "nowhere"));
  await user.sees("There is no folder");
  await user.types("Path", claw.folder);
  await user.looksAt("folder");
  await user.clicks("taxes");
  await user.clicks("Use this folder");
  await user.clicks("Model:");
  await user.enters("A provider's model", "no-such-model");
  await user.finds("dialog .trouble");
  await user.looksAt("model");
  await user.enters("A provider's model", "scripted/two");
  await user.sees("scripted/two", "header");
  await user.enters("Message", "Sort my receipts");
  await user.sees("Over.");
  assert.equal(claw.model.requests[0].model, "two");
  assert.equal((await claw.api("conversations/1")).folder, join(claw.folder, "taxes"));
  await user.clicks("More");
  await user.clicks("Pin to the top");

  await user.clicks("New conversation");
  await user.sees("scripted/one", "header");
  await user.enters("Message", "Plan the week");
  await user.sees("Over.", ".turns");
  assert.equal(claw.model.requests[1].model, "one");
  await user.page.setViewport(PHONE);
  await user.clicks("Menu");
  await user.sees("Sort my receipts", "#conversations > :first-child");
  await user.looksAt("list");
});

test("an attached and a pasted image are shown in their turn, and a dictation that fails is kept", async (t) => {
  const claw = await Claw.start(t);
  const user = await User.open(t, chromium, claw);
  await user.attaches(join(import.meta.dirname, "../page/icon-192.png"));
  await (
    await user.control("Message")
  ).evaluate(async (field) => {
    const clipboardData = new DataTransfer();
    clipboardData.items.add(new File([await (await fetch("/assets/icon-512.png")).blob()], "image.png"));
    field.dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
  });
  await user.enters("Message", "What are these?");
  const widths = () =>
    [...document.images]
      .filter((it) => it.closest(".turns"))
      .map((it) => it.naturalWidth)
      .join() === "192,512";
  await user.waitsFor("both images", widths);
  await user.clicks("Dictate");
  await user.sees("Listening");
  await user.clicks("Finish dictating");
  await user.sees("claw pull", ".chip.refused");
  await user.looksAt("image");
});

test("the page is private, and can be installed", async (t) => {
  const claw = await Claw.start(t);
  const user = await User.open(t, chromium, claw);
  const session = await user.page.createCDPSession();
  assert.deepEqual(await session.send("Page.getInstallabilityErrors"), { installabilityErrors: [] });
  await user.goesTo("token=wrong");
  await user.sees("This assistant is private");
  await user.looksAt("locked");
  await user.goesTo(`token=${claw.token}`);
  await user.sees("What can I do for you?");
});
