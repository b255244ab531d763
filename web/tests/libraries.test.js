// The files in `page/vendor` are those of the versions in `package.json`, unchanged.

import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { test } from "node:test";

/** @type {Record<string, string>} */
const ORIGINS = {
  "hooks.module.js": "preact/hooks/dist/hooks.module.js",
  "htm.LICENSE.txt": "htm/LICENSE",
  "htm.module.js": "htm/dist/htm.module.js",
  "preact.LICENSE.txt": "preact/LICENSE",
  "preact.module.js": "preact/dist/preact.module.js",
};

test("each vendored file is a copy of its package's", () => {
  /** @param {string} path */
  const read = (path) => readFileSync(new URL(path, import.meta.url));
  for (const name of readdirSync(new URL("../page/vendor", import.meta.url))) {
    const origin = `node_modules/${ORIGINS[name]}`;
    assert.ok(read(`../page/vendor/${name}`).equals(read(`../${origin}`)), `copy ${origin} to page/vendor/${name}`);
  }
});
