// A server on loopback that stands in for a model. It speaks the OpenAI API, and replies as a test tells it to.

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

/**
 * A text, a tool call, an HTTP error, or the pieces of a text, where a promise is a pause until it is resolved.
 * @typedef {string | {call: string, with: object} | {status: number} | (string | Promise<unknown>)[]} Reply
 */

export class ScriptedModel {
  /** @type {Reply[]} */
  replies = [];
  /** @type {any[]} The requests so far, without claw's own multiple-choice questions. */
  requests = [];
  /** @type {Record<string, unknown>} Answers to those questions, by field. The default is the first choice. */
  choices = {};
  /** Resolves once claw has hung up in the middle of a reply. */
  abandoned = pause();
  url = "";
  server = createServer(async (request, response) => {
    if (request.method === "GET") return response.end(JSON.stringify({ data: [{ id: "one" }, { id: "two" }] }));
    const reply = this.replyTo(await json(request));
    if (typeof reply === "object" && "status" in reply) {
      return response.writeHead(reply.status).end(JSON.stringify({ error: { message: "the script refuses" } }));
    }
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.on("close", () => response.writableEnded || this.abandoned.resume());
    /** @type {(delta: object, finish_reason?: string) => void} */
    const send = (delta, finish_reason) =>
      void response.write(`data: ${JSON.stringify({ choices: [{ index: 0, delta, finish_reason }] })}\n\n`);
    if (typeof reply === "object" && "call" in reply) {
      const call = { name: reply.call, arguments: JSON.stringify(reply.with) };
      send({ tool_calls: [{ index: 0, id: "1", type: "function", function: call }] }, "tool_calls");
    } else {
      for (const piece of [reply].flat()) typeof piece === "string" ? send({ content: piece }) : await piece;
      send({}, "stop");
    }
    response.end("data: [DONE]\n\n");
  });

  async start() {
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    this.url = `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (this.server.address()).port}/v1`;
    return this;
  }

  /** @param {...Reply} replies They are given in order. After the last, the model says "Over." */
  will(...replies) {
    this.replies.push(...replies);
  }

  /** Returns all that the latest request has told the model. */
  lastPrompt() {
    return JSON.stringify(this.requests.at(-1).messages);
  }

  /**
   * @param {any} request
   * @returns {Reply}
   */
  replyTo(request) {
    const fields = request.response_format?.json_schema?.schema?.properties;
    if (!fields) return (this.requests.push(request), this.replies.shift() ?? "Over.");
    const answers = Object.entries(fields).map(([key, field]) => [key, this.choices[key] ?? field.enum?.[0] ?? null]);
    return JSON.stringify(Object.fromEntries(answers));
  }

  stop() {
    this.server.close();
    this.server.closeAllConnections();
  }
}

/** Returns a promise that holds a reply up until its `resume` is called. */
export function pause() {
  let resume = () => {};
  const promise = new Promise((resolve) => (resume = () => resolve(null)));
  return Object.assign(promise, { resume });
}
