// A proxy between the browser and the server, with which a test makes the network fail or lag. With `FROM_DISK=1` it
// serves the page's files from `web/page`, so that a change to them needs no build.

import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer, request as forward } from "node:http";
import { extname, join } from "node:path";

/** @type {Record<string, string>} */
const TYPES = { ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml", ".html": "text/html" };

export class Relay {
  url = "";
  target = "";
  /** The number of event streams that are open. */
  streams = 0;
  /**
   * Decides what becomes of a request, and may take its time.
   * @type {(method: string, path: string) => "drop request" | "drop answer" | void | Promise<unknown>}
   */
  interfere = () => {};
  server = createServer(async (request, response) => {
    const { method = "", url: path = "", headers } = request;
    const file = join(import.meta.dirname, "../../page", path === "/" ? "index.html" : path.replace("/assets/", ""));
    if (process.env.FROM_DISK && TYPES[extname(file)] && existsSync(file)) {
      return response.writeHead(200, { "content-type": TYPES[extname(file)] }).end(readFileSync(file));
    }
    const fault = await this.interfere(method, path);
    if (fault === "drop request") return response.destroy();
    const onward = forward(this.target + path, { method, headers }, (answer) => {
      if (fault === "drop answer") return response.destroy();
      response.writeHead(answer.statusCode ?? 502, answer.headers);
      answer.on("error", () => response.destroy()).pipe(response);
    });
    request.pipe(onward.on("error", () => response.destroy()));
    const count = Number(path === "/app/events");
    this.streams += count;
    response.on("close", () => ((this.streams -= count), onward.destroy()));
  });

  async start() {
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    this.url = `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (this.server.address()).port}`;
  }

  stop() {
    this.server.close();
    this.server.closeAllConnections();
  }
}
