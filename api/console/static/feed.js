// A subscription to one table or view. It reads the stream with fetch, since EventSource cannot send an admin's token.

import { Problem, pathOf, request } from "./api.js";
import { Changelog } from "./changelog.js";
import { MARK_MS, MAX_APPENDED_ROWS, MAX_CHARACTERS, Rows } from "./rows.js";

/** @import { Change, Relation } from "./api.js" */
/** @typedef {{seq: number, reset?: boolean, more?: boolean, changes: Change[]}} Message */

const RETRY_MS = 1000;
/** A page that is this far behind takes a new snapshot instead of catching up. */
const MAX_BEHIND_MS = 10_000;

export class Feed {
  rows;
  changelog = new Changelog();
  /** @type {"loading" | "live" | "paused" | "reconnecting" | "refused"} */
  state = "loading";
  problem = "";
  /** @type {Rows | null} the snapshot that is arriving */
  snapshot = null;
  #relation;
  #notify;
  #filter = "";
  #cursor = "";
  #seq = 0;
  #heardAt = 0;
  #goal = { seq: 0, since: 0 };
  #connection = new AbortController();
  /** @type {Change[]} the transaction that is arriving */
  #pending = [];
  #pendingCharacters = 0;

  /**
   * @param {Relation} relation
   * @param {() => void} notify is called whenever there is something new to show
   */
  constructor(relation, notify) {
    this.#relation = relation;
    this.#notify = notify;
    this.rows = new Rows(relation);
  }

  /**
   * Starts again from a snapshot.
   * @param {string} filter COLUMN=VALUE, or nothing
   */
  start(filter = this.#filter) {
    this.#connection.abort();
    this.#connection = new AbortController();
    this.#filter = filter;
    this.#cursor = "";
    this.#enter("loading");
    this.#follow(this.#connection.signal);
  }

  pause() {
    this.#connection.abort();
    this.#enter("paused");
  }

  /** @param {number} seq the last transaction that changed the relation */
  keepUpWith(seq) {
    const now = performance.now();
    const mayBeQuiet = this.#filter !== "" && now - this.#heardAt > RETRY_MS;
    if (this.state !== "live" || mayBeQuiet || this.#seq >= this.#goal.seq) this.#goal = { seq, since: now };
    else if (now - this.#goal.since > MAX_BEHIND_MS) this.start();
  }

  /** @type {(state: Feed["state"], problem?: string) => void} */
  #enter(state, problem = "") {
    this.state = state;
    this.problem = problem;
    this.#notify();
  }

  /** @param {AbortSignal} signal */
  async #follow(signal) {
    while (!signal.aborted) {
      try {
        await this.#read(signal);
        if (!signal.aborted) this.#enter("reconnecting");
      } catch (error) {
        if (signal.aborted) return;
        const { status, message } = Problem.from(error);
        if (status === 400) {
          this.rows = new Rows(this.#relation);
          return this.#enter("refused", message);
        }
        this.#enter("reconnecting", status === 0 ? "" : message);
      }
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }

  /** @param {AbortSignal} signal */
  async #read(signal) {
    this.snapshot = null;
    this.#takePending();
    const query = new URLSearchParams({ numbers: "string" });
    if (this.#relation.append_only) query.set("tail", String(MAX_APPENDED_ROWS));
    if (this.#filter) query.set("filter", this.#filter);
    if (this.#cursor) query.set("from", this.#cursor);
    const response = await request(`${pathOf(this.#relation)}/changes?${query}`, { signal });
    if (this.#cursor) this.#enter("live");
    for await (const messages of messagesOf(response)) {
      for (const { id, data } of messages) {
        if (signal.aborted) return;
        if (id) this.#cursor = id;
        if (data) this.#take(JSON.parse(data), data.length);
      }
      this.#heardAt = performance.now();
      this.#notify();
    }
  }

  /** @type {(message: Message, characters: number) => void} */
  #take({ seq, reset, more, changes }, characters) {
    if (reset && !this.snapshot) {
      this.snapshot = new Rows(this.#relation);
      this.snapshot.sortBy(this.rows.sort);
      this.#enter("loading");
    }
    if (this.snapshot) {
      for (const change of changes) this.snapshot.apply(change, 0);
      if (more) return;
      this.rows = this.snapshot;
      this.changelog = new Changelog(); // what it held does not lead up to these rows
      this.snapshot = null;
      this.#enter("live");
    } else {
      for (const change of changes) this.#pending.push(change);
      this.#pendingCharacters += characters;
      if (this.#pendingCharacters > MAX_CHARACTERS) return this.start();
      if (more) return;
      const [whole, size] = this.#takePending();
      const markedUntil = performance.now() + MARK_MS;
      for (const change of whole) this.rows.apply(change, markedUntil);
      this.changelog.add(seq, whole, size);
    }
    this.#seq = seq;
  }

  /** @returns {[Change[], number]} */
  #takePending() {
    /** @type {[Change[], number]} */
    const taken = [this.#pending, this.#pendingCharacters];
    this.#pending = [];
    this.#pendingCharacters = 0;
    return taken;
  }
}

/**
 * Yields the server-sent events that each read completes. Joinery writes a message's data on one line.
 * @param {Response} response
 */
async function* messagesOf(response) {
  const reader = /** @type {ReadableStream<BufferSource>} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const blocks = (rest + read.value).split("\n\n");
    rest = blocks.pop() ?? "";
    yield blocks.map((block) => {
      const lines = block.split("\n");
      const field = (/** @type {string} */ prefix) => lines.find((line) => line.startsWith(prefix))?.slice(prefix.length);
      return { id: field("id: "), data: field("data: ") };
    });
  }
}
