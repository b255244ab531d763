// A person at one tab of a real browser, who finds controls by their labels and uses the mouse and the keyboard. If
// `CLAW_SCREENSHOTS` names a folder, each screen that is looked at is saved there, in both widths and both themes.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import axe from "axe-core";
import puppeteer from "puppeteer-core";

/** @import {Browser, ElementHandle, Page} from "puppeteer-core" */

const PATIENCE = { timeout: 20_000, polling: 25 };
export const DESKTOP = { width: 1180, height: 760 };
export const PHONE = { width: 375, height: 720 };

/** @param {"chromium" | "firefox-esr"} program */
export function launch(program = "chromium") {
  const executablePath = execFileSync("which", [program], { encoding: "utf8" }).trim();
  if (program === "firefox-esr") return puppeteer.launch({ browser: "firefox", executablePath });
  const microphone = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"];
  return puppeteer.launch({ executablePath, pipe: true, args: ["--no-sandbox", "--disable-gpu", ...microphone] });
}

export class User {
  /** @param {Page} page */
  constructor(page) {
    this.page = page;
  }

  /**
   * Opens a tab that is logged in, and that closes with the test. An uncaught error in the page fails the test.
   * @param {{after: (cleanUp: () => Promise<void>) => void}} test
   * @param {Browser} browser
   * @param {import("./claw.js").Claw} claw
   * @param {string} [route] What follows the `#` in the address.
   */
  static async open(test, browser, claw, route = "") {
    const user = new User(await browser.newPage());
    /** @type {string[]} */
    const errors = [];
    user.page.on(
      "pageerror",
      (error) => /TypeError|ReferenceError|SyntaxError/.test(`${error}`) && errors.push(`${error}`),
    );
    user.page.on("console", (message) => /Content.Security.Policy/.test(message.text()) && errors.push(message.text()));
    test.after(async () => {
      if (!user.page.isClosed()) await user.page.close();
      assert.deepEqual(errors, []);
    });
    await user.page.setViewport(DESKTOP);
    await user.page.goto(`${claw.relay.url}/#token=${claw.token}`);
    await user.finds("#app");
    if (route) await user.goesTo(route);
    return user;
  }

  /** @param {string} route */
  async goesTo(route) {
    await this.page.evaluate((route) => void (location.hash = route), route);
  }

  /**
   * Waits until `check`, which runs in the page, returns something truthy.
   * @template {unknown[]} Values
   * @param {string} wish What is waited for, for the message of a failure.
   * @param {(...values: Values) => unknown} check
   * @param {Values} values
   */
  async waitsFor(wish, check, ...values) {
    try {
      return await this.page.waitForFunction(/** @type {any} */ (check), PATIENCE, ...values);
    } catch (cause) {
      const text = await this.page.evaluate(() => document.body.innerText);
      throw new Error(`waited in vain for ${wish}; the page says:\n${text}`, { cause });
    }
  }

  /** @param {string} text */
  async sees(text, within = "body") {
    /** @type {(text: string, within: string) => boolean} */
    const check = (text, within) =>
      [...document.querySelectorAll(within)].some((it) => /** @type {HTMLElement} */ (it).innerText.includes(text));
    await this.waitsFor(`"${text}" in ${within}`, check, text, within);
  }

  /** @param {string} text */
  async seesNo(text, within = "body") {
    /** @type {(text: string, within: string) => boolean} */
    const check = (text, within) =>
      ![...document.querySelectorAll(within)].some((it) => /** @type {HTMLElement} */ (it).innerText.includes(text));
    await this.waitsFor(`"${text}" to leave ${within}`, check, text, within);
  }

  /** @param {string} selector */
  async finds(selector) {
    await this.waitsFor(selector, (selector) => document.querySelector(selector), selector);
  }

  /**
   * Returns the last usable control that has this label, or else the last whose label starts with it. While a dialog
   * is open, only its controls count.
   * @param {string} label
   */
  async control(label, within = "*") {
    /** @type {(label: string, within: string) => Element | undefined} */
    const find = (label, within) => {
      const scope = [...document.querySelectorAll("dialog[open]")].at(-1) ?? document;
      const all = [...scope.querySelectorAll("button, a, summary, input, textarea, select")].filter(
        (it) => it.checkVisibility() && it.closest(within) && !it.matches(":disabled, [aria-busy=true]"),
      );
      /** @param {any} it */
      const name = (it) => (it.ariaLabel ?? it.labels?.[0]?.innerText ?? it.innerText).trim();
      return all.findLast((it) => name(it) === label) ?? all.findLast((it) => name(it).startsWith(label));
    };
    await this.page.bringToFront();
    return /** @type {ElementHandle<HTMLInputElement>} */ (await this.waitsFor(`"${label}"`, find, label, within));
  }

  /** @param {string} label */
  async clicks(label, within = "*") {
    await (await this.control(label, within)).asLocator().click();
  }

  /** @param {string} label */
  async doubleClicks(label, within = "*") {
    await (await this.control(label, within)).asLocator().click({ count: 2 });
  }

  /**
   * Replaces the text of a field.
   * @param {string} label
   * @param {string} text
   */
  async types(label, text) {
    const field = await this.control(label);
    await field.evaluate((it) => (it.focus(), it.select()));
    // Firefox takes only one character at a time.
    if (!text) await this.page.keyboard.press("Backspace");
    else await this.page.keyboard.sendCharacter(text).catch(() => this.page.keyboard.type(text));
  }

  /**
   * Like {@link types}, followed by Enter.
   * @param {string} label
   * @param {string} text
   */
  async enters(label, text) {
    await this.types(label, text);
    await this.page.keyboard.press("Enter");
  }

  /**
   * @param {string} label
   * @param {string} value
   */
  async selects(label, value) {
    await (await this.control(label)).select(value);
  }

  /** @param {...string} paths The files to attach to the message that is being written. */
  async attaches(...paths) {
    await this.control("Attach files");
    const picker = await this.page.$(".thread > .composer input[type=file]");
    await /** @type {ElementHandle<HTMLInputElement>} */ (picker).uploadFile(...paths);
  }

  /** @param {string} label Clicks it, and returns the text of the file that the page then offers. */
  async downloads(label) {
    const offered = await this.page.evaluateHandle(() => {
      const { promise, resolve } = Promise.withResolvers();
      URL.createObjectURL = (file) => (resolve(file), "#");
      HTMLAnchorElement.prototype.click = () => {};
      return { promise };
    });
    await this.clicks(label);
    return offered.evaluate(async ({ promise }) =>
      new TextDecoder("utf-8", { ignoreBOM: true }).decode(await /** @type {Blob} */ (await promise).arrayBuffer()),
    );
  }

  /**
   * Waits until a field holds this text.
   * @param {string} label
   * @param {string} text
   */
  async reads(label, text) {
    /** @type {(field: any, text: string) => boolean} */
    const check = (field, text) => field.value === text;
    await this.waitsFor(`"${text}" in the field "${label}"`, check, await this.control(label), text);
  }

  /**
   * Checks that the screen fits a desktop and a phone, and that axe-core finds no serious fault in it, light or dark.
   * @param {string} screen Its name, for a screenshot.
   */
  async looksAt(screen) {
    await this.page.bringToFront();
    if (await this.page.evaluate(() => !("axe" in window))) await this.page.evaluate(axe.source);
    const before = this.page.viewport();
    const folder = process.env.CLAW_SCREENSHOTS;
    const checked = /** @type {const} */ ([
      [DESKTOP, "light"],
      [PHONE, "dark"],
    ]);
    const others = /** @type {const} */ ([
      [PHONE, "light"],
      [DESKTOP, "dark"],
    ]);
    for (const [viewport, theme] of folder ? [...checked, ...others] : checked) {
      await this.page.setViewport(viewport);
      await this.page.evaluate((theme) => void (document.documentElement.dataset.theme = theme), theme);
      if (folder) await this.page.screenshot({ path: join(folder, `${screen}-${viewport.width}-${theme}.png`) });
      assert.deepEqual(await this.page.evaluate(faultsOfScreen), [], `${screen}, ${viewport.width} wide, ${theme}`);
    }
    await this.page.setViewport(before);
    await this.page.evaluate(() => void (document.documentElement.dataset.theme = ""));
  }
}

/** Runs in the page. */
async function faultsOfScreen() {
  /** @type {axe.AxeResults} */
  const { violations } = await /** @type {any} */ (window).axe.run({ resultTypes: ["violations"] });
  const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
  const faults = serious.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`));
  const frames = [document.documentElement, ...document.querySelectorAll(".scroller, dialog[open]")];
  return [
    ...faults,
    ...frames.filter((it) => it.scrollWidth > it.clientWidth).map((it) => `${it.tagName} is too wide`),
  ];
}
