// The shapes of the server's answers about conversations.

/**
 * @typedef {{name: string, arguments: object, result: string | null, ok: boolean, millis: number}} Entry
 * @typedef {{kind: "file", path: string}} FileSource
 * @typedef {{kind: "passage", path: string, line: number, page: number | null, quote: string | null}} Passage
 * @typedef {string | number | null} Cell
 * @typedef {{kind: "table", paths: string[], query: string, columns: string[], rows: Cell[][], count: number}} Table
 * @typedef {FileSource | Passage | Table} Source
 *
 * @typedef {object} Turn A message, and all that came of it.
 * @property {string} words
 * @property {(string | null)[]} attached The names of the attached texts.
 * @property {string[]} images Their hashes.
 * @property {string[]} added
 * @property {boolean} is_pinned
 * @property {string} reasoning
 * @property {Entry[]} log
 * @property {{text: string, html: string}} answer
 * @property {boolean} is_partial
 * @property {Source[]} sources
 * @property {string[]} footnotes
 * @property {string | null} unfinished
 *
 * @typedef {{key: number, words: string, summary: string, state: "made" | "undone" | null}} Changes
 * @typedef {object} StoredTurn
 * @property {number} key It is 0 for a message that the agent has not received.
 * @property {number[]} versions The keys of this turn and of those that an edit or a retry has put beside it.
 * @property {Changes[]} changes Those of all versions.
 * @property {Turn} turn
 *
 * @typedef {{job: number, sequence: number, turn: Turn, status: string, notes: string[], window: number, used: number,
 *   tokens_a_second: number | null}} Run
 * @typedef {{number: number, run: Run, waiting: string | null, question: import("../question.js").Question | null,
 *   unread: string[], trouble: string | null, has_begun: boolean, is_over: boolean,
 *   is_background: boolean}} Live
 *
 * @typedef {object} Conversation
 * @property {number} id
 * @property {string} title
 * @property {string | null} given_title
 * @property {string} folder
 * @property {string | null} model
 * @property {boolean} is_pinned
 * @property {number} first The number of earlier turns that `turns` leaves out.
 * @property {StoredTurn[]} turns
 * @property {Live | null} live
 *
 * @typedef {{id: number, title: string, updated: number, is_pinned: boolean, state: string | null}} Listed
 * @typedef {{current: string | null, installed: {name: string, chats: boolean}[]}} Models
 * @typedef {{name: string | null, text: string}} Attachment
 * @typedef {{key: string, text: string, attachments: Attachment[], images: string[]}} Message
 */

export {};
