// Servers on loopback that stand in for Telegram, the model hub and an MCP server.

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

/** @typedef {{after: (cleanUp: () => void) => void}} Test */

/**
 * Serves until the test ends, and returns the address.
 * @param {Test} test
 * @param {import("node:http").RequestListener} listener
 */
async function serve(test, listener) {
  const server = createServer(listener);
  test.after(() => (server.close(), server.closeAllConnections()));
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`;
}

/** @param {Test} test A bot that nobody writes to, and whose user can block it. */
export async function telegram(test) {
  const bot = { url: "", isBlocked: false, sent: /** @type {string[]} */ ([]) };
  bot.url = await serve(test, async (request, response) => {
    const body = /** @type {any} */ (await json(request).catch(() => ({})));
    if (request.url?.endsWith("/getUpdates")) return body.timeout > 0 || response.end('{"result": []}');
    if (request.url?.endsWith("/sendMessage")) {
      if (bot.isBlocked)
        return response.writeHead(403).end('{"description": "Forbidden: bot was blocked by the user"}');
      bot.sent.push(body.text);
    }
    response.end('{"result": {"username": "a_bot"}}');
  });
  return bot;
}

/** @param {Test} test A hub whose one file never finishes downloading. `closed` resolves when the client hangs up. */
export async function stallingHub(test) {
  const size = 4_000_000;
  let hangUp = () => {};
  const closed = new Promise((resolve) => (hangUp = () => resolve(null)));
  const url = await serve(test, (request, response) => {
    if (request.url?.includes("/tree/"))
      return response.end(JSON.stringify([{ type: "file", path: "slow-Q4_K_M.gguf", size }]));
    if (!request.url?.endsWith(".gguf")) return response.writeHead(404).end("{}");
    if (request.method === "HEAD") return response.writeHead(200, { "content-length": size }).end();
    response.writeHead(200, { "content-length": size }).write(Buffer.alloc(size / 2));
    response.on("close", hangUp);
  });
  return { url, closed };
}

/** @param {Test} test An MCP server with the tools `read_note` and `erase_note`, which wants the header `X-Key: right`. */
export async function notesServer(test) {
  const tools = ["read_note", "erase_note"].map((name) => ({
    name,
    description: "Works on a note",
    inputSchema: { type: "object" },
  }));
  return serve(test, async (request, response) => {
    if (request.headers["x-key"] !== "right") return response.writeHead(403).end("the key is wrong");
    if (request.method !== "POST") return response.writeHead(405).end();
    const { id, method } = /** @type {any} */ (await json(request));
    if (id === undefined) return response.writeHead(202).end();
    const greeting = {
      protocolVersion: "2025-06-18",
      capabilities: { tools: {} },
      serverInfo: { name: "notes", version: "1" },
    };
    const result = method === "initialize" ? greeting : method === "tools/list" ? { tools } : undefined;
    const reply = result ? { result } : { error: { code: -32601, message: "Method not found" } };
    response
      .writeHead(200, { "content-type": "application/json" })
      .end(JSON.stringify({ jsonrpc: "2.0", id, ...reply }));
  });
}
