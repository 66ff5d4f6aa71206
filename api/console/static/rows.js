// The rows of a table or view: the fold of its changes, in order, with marks on those that just changed.

import { cellText, isNumeric } from "./format.js";

/** @import { Change, Column, Row } from "./api.js" */
/** @import { Line } from "./grid.js" */

export const MAX_ROWS = 200_000;
export const MAX_APPENDED_ROWS = 10_000;
export const MAX_CHARACTERS = 32_000_000;
export const MARK_MS = 4000;
/** Retracted rows stay in sight while they are marked. Past this many, they go at once. */
const MAX_RETRACTED = 1000;

/**
 * @typedef {object} Held
 * @property {number} arrival
 * @property {number} size in characters
 * @property {number | string | null} rank its value in the sorted column
 * @property {boolean} waiting for its place in the order
 * @property {boolean} dropped
 * @property {Entry | undefined} twin an earlier copy of the same row
 * @typedef {Required<Line> & Held} Entry
 */

export class Rows {
  /** How many rows there are, and how many of them are held. */
  total = 0;
  held = 0;
  #characters = 0;
  #arrivals = 0;
  #columns;
  #appendOnly;
  #keyed;
  /** The columns that identify a row. */
  #identity;
  /** @type {Map<string | null, Entry>} */
  #index = new Map();
  /** @type {Entry[]} */
  #ordered = [];
  /** @type {Entry[]} */
  #waiting = [];
  /** @type {Entry[]} */
  #retracted = [];
  /** @type {Set<Entry>} an append-only relation's rows, oldest first */
  #appended = new Set();
  #oldest = this.#appended.values();
  #hasGaps = false;
  sort;

  /** @param {{columns: Column[], key: string[] | null, append_only: boolean}} relation */
  constructor({ columns, key, append_only }) {
    this.#columns = columns;
    this.#appendOnly = append_only;
    this.#keyed = key !== null;
    this.#identity = key?.map((name) => columns.findIndex((column) => column.name === name)) ?? columns.map((_, i) => i);
    /** The column -1 is the order of arrival. */
    this.sort = append_only ? { column: -1, descending: true } : { column: this.#identity[0] ?? -1, descending: false };
  }

  get length() {
    return this.#ordered.length;
  }

  /** @param {number} i */
  at(i) {
    return this.#ordered[i];
  }

  /**
   * @param {Change} change
   * @param {number} markedUntil 0 for a row of a snapshot
   */
  apply({ op, row }, markedUntil) {
    const adds = op[0] === "+";
    this.total += adds ? 1 : -1;
    if (op === "-U" && this.#keyed) return; // its +U follows, and changes the row in place
    const cells = this.#cellsOf(row);
    if (this.#appendOnly) return this.#append(cells, markedUntil);
    const id = this.#identity.length === 1 ? cells[this.#identity[0]] : JSON.stringify(this.#identity.map((i) => cells[i]));
    const entry = this.#index.get(id);
    if (!adds) {
      if (entry) this.#retract(id, entry, markedUntil);
    } else if (entry && this.#keyed) {
      this.#update(id, entry, cells, markedUntil);
    } else if (this.held < MAX_ROWS && this.#characters + sizeOf(cells) <= MAX_CHARACTERS) {
      this.#index.set(id, this.#add(cells, op, markedUntil, entry));
    }
  }

  /** @param {Row} row */
  #cellsOf(row) {
    return this.#columns.map(({ name }) => cellText(row[name]));
  }

  /** @type {(cells: Line["cells"], op: string, markedUntil: number, twin?: Entry) => Entry} */
  #add(cells, op, markedUntil, twin) {
    const size = sizeOf(cells);
    /** @type {Entry} */
    const entry = { cells, before: null, op, markedUntil, arrival: this.#arrivals++, size, rank: this.#rankOf(cells), waiting: true, dropped: false, twin };
    this.#waiting.push(entry);
    this.held++;
    this.#characters += size;
    return entry;
  }

  /** @type {(cells: Line["cells"], markedUntil: number) => void} */
  #append(cells, markedUntil) {
    this.#appended.add(this.#add(cells, "+I", markedUntil));
    while (this.held > MAX_APPENDED_ROWS || (this.held > 1 && this.#characters > MAX_CHARACTERS)) {
      const oldest = /** @type {Entry} */ (this.#oldest.next().value);
      this.#appended.delete(oldest);
      this.#release(oldest);
      this.#drop(oldest);
    }
  }

  /** @type {(id: string | null, entry: Entry, cells: Line["cells"], markedUntil: number) => void} */
  #update(id, entry, cells, markedUntil) {
    const size = sizeOf(cells);
    if (this.#characters + size - entry.size > MAX_CHARACTERS) return this.#retract(id, entry, 0);
    this.#characters += size - entry.size;
    const { column } = this.sort;
    if (cells[column] !== entry.cells[column]) {
      entry.rank = this.#rankOf(cells);
      if (!entry.waiting) this.#waiting.push(entry);
      entry.waiting = this.#hasGaps = true;
    }
    for (let i = 0; i < cells.length; i++) {
      if (cells[i] === entry.cells[i]) cells[i] = entry.cells[i]; // one copy of the text serves both
    }
    entry.before = entry.cells;
    entry.cells = cells;
    entry.size = size;
    entry.op = "+U";
    entry.markedUntil = markedUntil;
  }

  /** @type {(id: string | null, entry: Entry, markedUntil: number) => void} */
  #retract(id, entry, markedUntil) {
    if (entry.twin) this.#index.set(id, entry.twin);
    else this.#index.delete(id);
    this.#release(entry);
    if (markedUntil === 0 || this.#retracted.length >= MAX_RETRACTED) return this.#drop(entry);
    Object.assign(entry, { op: "-D", before: null, twin: undefined, markedUntil });
    this.#retracted.push(entry);
  }

  /** @param {Entry} entry */
  #release(entry) {
    this.held--;
    this.#characters -= entry.size;
  }

  /** @param {Entry} entry */
  #drop(entry) {
    entry.dropped = this.#hasGaps = true;
  }

  /** @param {Line["cells"]} cells */
  #rankOf(cells) {
    const text = cells[this.sort.column] ?? null;
    if (text === null || !isNumeric(this.#columns[this.sort.column].type)) return text;
    return text === "NaN" ? Infinity : Number(text);
  }

  /** @type {(a: Entry, b: Entry) => number} */
  #compare = (a, b) => {
    const { column, descending } = this.sort;
    let order = 0;
    if (a.rank !== b.rank) order = a.rank === null || (b.rank !== null && a.rank < b.rank) ? -1 : 1;
    else if (typeof a.rank === "number") order = compareDigits(a.cells[column] ?? "", b.cells[column] ?? "");
    return (order || a.arrival - b.arrival) * (descending ? -1 : 1);
  };

  /** @param {{column: number, descending: boolean}} sort */
  sortBy(sort) {
    this.sort = sort;
    this.#waiting = this.#waiting.concat(this.#ordered.filter((entry) => !entry.waiting));
    this.#ordered = [];
    for (const entry of this.#waiting) {
      entry.rank = this.#rankOf(entry.cells);
      entry.waiting = true;
    }
  }

  /**
   * Brings the order up to date in one pass, so that a change costs little however many rows there are.
   * @param {number} now
   */
  settle(now) {
    while (this.#retracted.length > 0 && this.#retracted[0].markedUntil <= now) this.#drop(/** @type {Entry} */ (this.#retracted.shift()));
    if (this.#hasGaps) this.#ordered = this.#ordered.filter((entry) => !entry.dropped && !entry.waiting);
    this.#hasGaps = false;
    if (this.#waiting.length === 0) return;
    const arrived = this.#waiting.filter((entry) => !entry.dropped).sort(this.#compare);
    this.#waiting = [];
    // Merge from the end, in place.
    const ordered = this.#ordered;
    let end = ordered.length;
    for (const entry of arrived) ordered.push(entry);
    for (let i = arrived.length - 1; i >= 0; i--) {
      const place = this.#placeOf(arrived[i], end);
      for (; end > place; end--) ordered[end + i] = ordered[end - 1];
      ordered[place + i] = arrived[i];
      arrived[i].waiting = false;
    }
  }

  /** @type {(entry: Entry, end: number) => number} */
  #placeOf(entry, end) {
    let low = 0;
    while (low < end) {
      const middle = (low + end) >>> 1;
      if (this.#compare(this.#ordered[middle], entry) < 0) low = middle + 1;
      else end = middle;
    }
    return low;
  }
}

/** @param {Line["cells"]} cells */
function sizeOf(cells) {
  let size = 0;
  for (const cell of cells) size += 8 + (cell?.length ?? 0); // an empty cell takes room too
  return size;
}

/**
 * Orders two numbers of one scale that round to the same double.
 * @type {(a: string, b: string) => number}
 */
function compareDigits(a, b) {
  if (a === b) return 0;
  return (a.length - b.length || (a < b ? -1 : 1)) * (a[0] === "-" ? -1 : 1);
}
