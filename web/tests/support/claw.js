// The real `claw serve`, in a home and a folder of its own, on a scripted model. `CLAW` names the binary.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { ScriptedModel } from "./model.js";
import { Relay } from "./relay.js";

const PROGRAM = resolve(process.env.CLAW ?? join(import.meta.dirname, "../../../target/debug/claw"));

/** The setting under which a provider's text is streamed, since it cannot turn out to be a tool call. */
export const STREAMING = "no_tools = true";

export class Claw {
  root = realpathSync(mkdtempSync(join(tmpdir(), "claw-page-")));
  home = join(this.root, "home/claw");
  folder = join(this.root, "work");
  model = new ScriptedModel();
  /** The browser reaches the server through this, so its address outlasts a restart. */
  relay = new Relay();
  token = "";
  /** Further environment variables of claw's processes. */
  env = {};
  /** @type {import("node:child_process").ChildProcess | undefined} */
  server;

  /**
   * Starts a server that ends with the test. Its model is `scripted/one`, unless `model` is null.
   * @param {{after: (cleanUp: () => Promise<void>) => void}} test
   * @param {{files?: Record<string, string>, config?: string, model?: string | null, env?: object}} [options]
   */
  static async start(test, { files = {}, config = "", model = "scripted/one", env = {} } = {}) {
    const claw = new Claw();
    claw.env = env;
    test.after(() => claw.remove());
    await Promise.all([claw.model.start(), claw.relay.start()]);
    for (const folder of [claw.home, claw.folder]) mkdirSync(folder, { recursive: true });
    for (const [path, text] of Object.entries(files)) claw.write(path, text);
    const chosen = model === null ? "" : `model = "${model}"\n`;
    writeFileSync(
      join(claw.home, "config.toml"),
      `${chosen}${config}\n[providers.scripted]\nurl = "${claw.model.url}"\n`,
    );
    await claw.serve();
    return claw;
  }

  get options() {
    return {
      cwd: this.folder,
      env: { PATH: process.env.PATH, HOME: dirname(this.home), CLAW_HOME: this.home, ...this.env },
    };
  }

  async serve() {
    const server = spawn(PROGRAM, ["serve", "--port", "0"], this.options);
    this.server = server;
    let output = "";
    const [, url, token] = await new Promise((resolve, reject) => {
      server.on("exit", () => reject(new Error(`claw serve has ended: ${output}`)));
      for (const stream of [server.stdout, server.stderr]) {
        stream.on("data", (text) => {
          const link = (output += text).match(/(http:\S+)\/#token=(\w+)\s/);
          if (link) resolve(link);
        });
      }
    });
    this.relay.target = url;
    this.token = token;
  }

  async kill() {
    if (this.server?.kill("SIGKILL")) await once(this.server, "exit");
    this.server = undefined;
  }

  /** @param {...string} words Runs another claw process on the same home, and returns what it prints. */
  async run(...words) {
    const running = promisify(execFile)(PROGRAM, words, this.options);
    running.child.stdin?.end();
    return (await running).stdout;
  }

  /**
   * Calls a route under `/app`, as a script would.
   * @param {string} path
   * @param {object} [body]
   * @returns {Promise<any>}
   */
  async api(path, body) {
    const headers = { authorization: `Bearer ${this.token}`, "content-type": "application/json" };
    const method = body ? "POST" : "GET";
    return (await fetch(`${this.relay.target}/app/${path}`, { method, headers, body: JSON.stringify(body) })).json();
  }

  /**
   * Writes a file in the folder, and returns its full path.
   * @param {string} path
   * @param {string | Uint8Array} content
   */
  write(path, content) {
    const file = join(this.folder, path);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, content);
    return file;
  }

  async remove() {
    await this.kill();
    this.model.stop();
    this.relay.stop();
    rmSync(this.root, { recursive: true, force: true });
  }
}
