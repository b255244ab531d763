// Nothing that was typed, attached or answered is lost.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { STREAMING, Claw } from "./support/claw.js";
import { pause } from "./support/model.js";
import { User, launch } from "./support/user.js";

const browser = await launch();
after(() => browser.close());

test("a draft and its files outlast a switch, a reload and a failed send, and go only once", async (t) => {
  const claw = await Claw.start(t);
  const [one, two] = [await User.open(t, browser, claw), await User.open(t, browser, claw)];
  await one.enters("Message", "Hello");
  await one.sees("Over.");
  await one.types("Message", "Compare these");
  await one.attaches(
    claw.write("a.txt", "Alpha"),
    claw.write("b.pdf", "%PDF-1.4 broken"),
    claw.write("c.txt", "Gamma"),
  );
  await one.sees("b.pdf", ".chip.refused");
  await one.sees("c.txt", ".chip.text");
  await one.looksAt("draft");
  await one.clicks("New conversation");
  await one.reads("Message", "");
  await one.goesTo("1");
  await one.page.reload();
  await one.reads("Message", "Compare these");
  await two.goesTo("1");
  await two.reads("Message", "Compare these");

  await one.clicks("Send");
  await one.sees("because b.pdf cannot be read");
  await one.clicks("Remove b.pdf");
  claw.relay.interfere = (method) => (method === "POST" ? "drop answer" : undefined);
  await one.clicks("Send");
  await one.sees("claw does not answer", ".composer");
  await one.reads("Message", "Compare these");
  await one.control("Retry", ".turns > :nth-child(2)");
  // The message did arrive. Its key is still known after a restart.
  await claw.kill();
  await claw.serve();
  claw.relay.interfere = () => {};
  await two.clicks("Send");
  await one.reads("Message", "");
  assert.equal((await claw.api("conversations/1")).turns.length, 2);
  assert.equal(claw.model.requests.length, 2);
  assert.match(claw.model.lastPrompt(), /Alpha.*Gamma.*Compare these/);
});

test("Enter waits for a file that is still being read, and what is typed after it stays", async (t) => {
  const claw = await Claw.start(t);
  const user = await User.open(t, browser, claw);
  const upload = pause();
  claw.relay.interfere = (_, path) => (path.startsWith("/app/attachment") ? upload : undefined);
  await user.attaches(claw.write("a.txt", "Alpha"));
  await user.enters("Message", "Read this");
  await user.page.keyboard.type("and then");
  upload.resume();
  await user.sees("Over.");
  await user.reads("Message", "and then");
  assert.match(claw.model.lastPrompt(), /Alpha\\n\\nRead this"/);
});

test("Edit and Retry make branches, a stopped answer stays, and keys respect an input method", async (t) => {
  const claw = await Claw.start(t, { config: STREAMING });
  const [one, two] = [await User.open(t, browser, claw), await User.open(t, browser, claw)];
  claw.model.will("Red.", "A cherry.", ["Blue, like", pause()], { status: 400 });
  await one.attaches(claw.write("palette.txt", "Warm colours"));
  await one.enters("Message", "Name a colour");
  await one.control("Retry");
  await one.enters("Message", "And a fruit");
  await one.sees("A cherry.");
  await two.goesTo("1");

  await one.types("Message", "にほん");
  await one.clicks("Retry", ".turns > :first-child");
  await two.sees("Blue, like");
  assert.match(claw.model.lastPrompt(), /Warm colours/);
  const field = await one.control("Message");
  const posted = /** @type {string[]} */ ([]);
  claw.relay.interfere = (method, path) => void (method === "POST" && posted.push(path));
  await field.evaluate((field) => {
    const keys = [
      { key: "Escape", isComposing: true },
      { key: "Enter", isComposing: true },
      { key: "Enter", keyCode: 229 },
    ];
    for (const key of keys) field.dispatchEvent(new KeyboardEvent("keydown", { ...key, bubbles: true }));
  });
  await one.page.reload();
  await one.sees("Blue, like");
  assert.deepEqual(posted, []);
  await one.page.keyboard.press("Escape");
  await two.sees("Stopped");
  await two.page.reload();
  await two.sees("Blue, like");

  await one.clicks("Edit");
  await one.sees("palette.txt", ".chip");
  await one.looksAt("edit");
  await one.enters("New version", "Name a dark colour");
  await one.sees("the script refuses");
  await one.sees("3 / 3");
  await one.reads("Message", "にほん");
  await two.clicks("Previous version");
  await one.sees("Blue, like");
  await one.clicks("Previous version");
  await two.sees("A cherry.");
  await two.sees("Red.");
});
