// Times how long a conversation of 2,000 messages, and a list of 5,000 conversations, take to open in Chromium.
// Usage: CLAW=target/release/claw node web/tests/open.bench.js

import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { Claw } from "./support/claw.js";
import { User, launch } from "./support/user.js";

const ROUNDS = 5;
/** Copies the one real turn into 1,000 turns of the first conversation, and into 4,999 other conversations. */
const COPYING = `
  WITH RECURSIVE numbers(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM numbers WHERE n < 5000)
  INSERT INTO conversations (id, folder, updated, revision, cuts)
  SELECT n, folder, updated - n * 60000, 0, '{}' FROM numbers, conversations;
  INSERT INTO goals SELECT id, 0, json_set(goal, '$.words', 'Errand ' || id), 1 FROM conversations, goals WHERE id > 1;
  INSERT INTO goals SELECT 1, id - 1, json_set(goal, '$.words', 'Message ' || id), id
  FROM conversations, goals WHERE id BETWEEN 2 AND 1000 AND conversation = 1 AND number = 0;`;

/** @type {(() => Promise<void>)[]} */
const cleanUps = [];
const run = { after: (/** @type {() => Promise<void>} */ cleanUp) => void cleanUps.unshift(cleanUp) };
const browser = await launch();
const claw = await Claw.start(run, { files: { "notes.txt": "A line of notes.\n".repeat(40) } });
claw.model.will({ call: "file_read", with: { path: "notes.txt" } }, "A **paragraph** of an answer. ".repeat(20));
await claw.run("run", "Read my notes");
const python = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])";
execFileSync("python3", ["-c", python, join(claw.home, "claw.db"), COPYING]);
const user = await User.open(run, browser, claw);

/**
 * Prints the median time from the start of loading the page until it has drawn `selector`.
 * @param {string} name
 * @param {string} route
 * @param {string} selector
 */
async function time(name, route, selector) {
  const times = [];
  for (let round = 0; round < ROUNDS; round++) {
    await user.page.goto("about:blank");
    await user.page.goto(`${claw.relay.target}/#${route}`);
    await user.finds(selector);
    times.push(await user.page.evaluate(() => new Promise(requestAnimationFrame).then(() => performance.now())));
  }
  console.log(`${name}: ${times.toSorted((a, b) => a - b)[ROUNDS >> 1].toFixed()} ms`);
}

await user.page.goto(`${claw.relay.target}/#token=${claw.token}`);
await user.finds("#app");
await time("a list of 5,000 conversations", "", "#conversations a");
await time("a conversation of 2,000 messages", "1", ".turns .prose p");
const started = performance.now();
await claw.api("conversations?q=absent");
console.log(`a search of them all that finds nothing: ${(performance.now() - started).toFixed()} ms`);

for (const cleanUp of cleanUps) await cleanUp();
await browser.close();
