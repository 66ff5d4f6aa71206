// A grid that has elements only for the rows in sight.

import { el, setText } from "./dom.js";
import { isNumeric } from "./format.js";

/** @import { Column } from "./api.js" */

/**
 * @typedef {object} Line
 * @property {(string | null)[]} cells
 * @property {(string | null)[] | null} [before] its cells before an update
 * @property {string} [op] its latest change
 * @property {number} [markedUntil] on the clock of performance.now
 * @typedef {{length: number, at(i: number): Line | undefined}} Lines
 * @typedef {{column: number, descending: boolean}} Sort
 */

const ROW_HEIGHT = 28; // as in console.css
/** Rows enter this many at a time, so that most frames of a scroll redraw nothing. */
const BLOCK_ROWS = 8;
const MAX_CELL_CHARACTERS = 300;
/** @type {Record<string, string>} */
const MARKS = { "+I": "insert", "+U": "update", "-U": "retract", "-D": "retract" };

let grids = 0;

export class Grid {
  element;
  #id = `grid${++grids}`;
  #columns;
  #headers;
  #body = el("div", { class: "grid-body", role: "rowgroup" });
  #empty = el("p", { class: "empty", hidden: true });
  /** @type {Lines} */
  #lines = [];
  /** @type {{element: HTMLElement, index: number, cells?: Line["cells"], op?: string}[]} */
  #slots = [];
  #active = 0;
  #top = 0;
  #height = 0;
  #resizes = new ResizeObserver(() => this.#measure());

  /**
   * @param {string} label
   * @param {Column[]} columns
   * @param {{key?: string[] | null, widths?: string, onSort?: (column: number) => void}} options
   */
  constructor(label, columns, { key, widths, onSort } = {}) {
    this.#columns = columns;
    this.#headers = columns.map(({ name, type }, i) => {
      const title = el(onSort ? "button" : "div", { title: `${name} ${type}` }, el("b", {}, name), el("small", {}, key?.includes(name) ? `${type} · key` : type));
      title.addEventListener("click", () => onSort?.(i));
      return el("div", { role: "columnheader", class: isNumeric(type) && "number" }, title);
    });
    const head = el("div", { class: "grid-head", role: "row", "aria-rowindex": 1 }, el("div", { role: "columnheader", "aria-label": "Change" }), ...this.#headers);
    this.element = el("div", { class: "grid", role: "grid", tabindex: 0, "aria-label": label, "aria-readonly": "true" }, head, this.#body, this.#empty);
    const least = columns.map(leastWidth);
    this.element.style.setProperty("--columns", `40px ${widths ?? least.map((width) => `minmax(${width}px, ${width}fr)`).join(" ")}`);
    if (!widths) this.element.style.setProperty("--width", `${least.reduce((sum, width) => sum + width, 40)}px`);
    this.element.addEventListener("scroll", () => this.#measure(), { passive: true });
    this.element.addEventListener("keydown", (event) => this.#press(event));
    this.#body.addEventListener("click", ({ target }) => {
      const slot = this.#slots.find(({ element }) => element.contains(/** @type {Node} */ (target)));
      if (slot) this.#activate(slot.index);
    });
    this.#body.addEventListener("dblclick", () => this.#showActive());
    this.#resizes.observe(this.element);
  }

  /**
   * @param {Lines} lines
   * @param {string} whenEmpty
   * @param {Sort} [sort]
   */
  show(lines, whenEmpty, sort) {
    this.#lines = lines;
    this.#body.style.height = `${lines.length * ROW_HEIGHT}px`;
    this.element.ariaRowCount = String(lines.length + 1);
    this.#empty.hidden = lines.length > 0;
    setText(this.#empty, whenEmpty);
    this.#headers.forEach((header, i) => {
      const order = sort?.column !== i ? null : sort.descending ? "descending" : "ascending";
      if (header.ariaSort !== order) header.ariaSort = order;
    });
    this.#paint();
  }

  close() {
    this.#resizes.disconnect();
  }

  #measure() {
    this.#top = this.element.scrollTop;
    this.#height = this.element.clientHeight;
    this.#paint();
  }

  #paint() {
    const first = Math.max(0, Math.floor((this.#top / ROW_HEIGHT - 2) / BLOCK_ROWS) * BLOCK_ROWS);
    while (this.#slots.length < this.#height / ROW_HEIGHT + BLOCK_ROWS + 3) {
      const cells = this.#columns.map(({ type }) => el("div", { role: "gridcell", class: isNumeric(type) && "number" }));
      const element = el("div", { role: "row", id: `${this.#id}-${this.#slots.length}` }, el("div", { role: "gridcell", class: "op" }), ...cells);
      this.#slots.push({ element: this.#body.appendChild(element), index: -1 });
    }
    this.#active = Math.max(0, Math.min(this.#active, this.#lines.length - 1));
    const now = performance.now();
    // A row keeps its slot while it is in sight, so that scrolling redraws only the rows that enter.
    for (let i = first; i < first + this.#slots.length; i++) {
      const slot = this.#slots[i % this.#slots.length];
      const line = i < this.#lines.length ? this.#lines.at(i) : undefined;
      const { element } = slot;
      if (element.hidden !== !line) element.hidden = !line;
      if (!line) continue;
      if (slot.index !== i) {
        slot.index = i;
        element.style.top = `${i * ROW_HEIGHT}px`;
        element.ariaRowIndex = String(i + 2);
      }
      if (element.classList.toggle("active", i === this.#active)) this.element.setAttribute("aria-activedescendant", element.id);
      const op = (line.markedUntil ?? 0) > now ? (line.op ?? "") : "";
      if (slot.cells !== line.cells || slot.op !== op) draw(element, line, op);
      slot.cells = line.cells;
      slot.op = op;
    }
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (event.target !== this.element) return;
    const page = Math.max(1, this.#rowsInSight() - 1);
    const step = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity }[event.key];
    if (step !== undefined) this.#activate(this.#active + step);
    else if (event.key === "Enter") this.#showActive();
    else return;
    event.preventDefault();
  }

  #rowsInSight() {
    return Math.floor((this.#height - this.#body.offsetTop) / ROW_HEIGHT);
  }

  /** @param {number} index */
  #activate(index) {
    this.#active = Math.max(0, Math.min(index, this.#lines.length - 1));
    const top = this.#active * ROW_HEIGHT;
    this.element.scrollTop = Math.max(Math.min(this.#top, top), top + ROW_HEIGHT + this.#body.offsetTop - this.#height);
    this.#measure();
  }

  /** Opens the active row with its values in full. */
  #showActive() {
    const line = this.#lines.at(this.#active);
    if (!line) return;
    const values = this.#columns.flatMap(({ name, type }, i) => [
      el("dt", {}, name, " ", el("small", {}, type)),
      el("dd", { class: line.cells[i] === null && "null" }, line.cells[i] ?? "NULL"),
    ]);
    const close = el("button", {}, "Close");
    const dialog = el("dialog", { class: "row-detail", "aria-label": "Row" }, el("h2", {}, "Row"), el("dl", { tabindex: 0 }, ...values), el("div", { class: "actions" }, close));
    close.addEventListener("click", () => dialog.close());
    dialog.addEventListener("close", () => dialog.remove());
    document.body.appendChild(dialog).showModal();
  }
}

/** @param {Column} column */
function leastWidth({ name, type }) {
  const forValues = /^TIMESTAMP/.test(type) ? 215 : /^(BOOLEAN|TINYINT|SMALLINT|INT|DATE)/.test(type) ? 100 : 160;
  return Math.max(forValues, Math.min(280, 8 * name.length + 40));
}

/** @param {string | null} text */
function shown(text) {
  return text === null ? "NULL" : text.length > MAX_CELL_CHARACTERS ? `${text.slice(0, MAX_CELL_CHARACTERS)}…` : text;
}

/** @type {(row: HTMLElement, line: Line, op: string) => void} */
function draw(row, { cells, before }, op) {
  if (row.dataset.mark !== (MARKS[op] ?? "")) row.dataset.mark = MARKS[op] ?? "";
  setText(row.children[0], op);
  cells.forEach((text, i) => {
    const cell = row.children[i + 1];
    cell.classList.toggle("null", text === null);
    const old = op === "+U" && before ? before[i] : text;
    if (cell.classList.toggle("changed", old !== text)) cell.replaceChildren(el("del", {}, shown(old)), el("ins", {}, shown(text)));
    else if (cell.firstElementChild) cell.textContent = shown(text);
    else setText(cell, shown(text));
  });
}
