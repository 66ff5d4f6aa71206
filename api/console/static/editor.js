// A SQL editor: a transparent textarea over a coloured copy of its text.

import { el } from "./dom.js";

/** Past this, a script is left uncoloured, which keeps typing quick. */
const MAX_COLOURED_CHARACTERS = 50_000;
const KEYWORDS = new Set(
  `ADD ALL ALTER AND AS ASC BETWEEN BY CASE CAST CREATE CROSS DESC DESCRIBE DISTINCT DROP ELSE END ENFORCED EXCEPT EXISTS EXPLAIN
  FALSE FILTER FOR FROM FULL GROUP HAVING IF IN INNER INSERT INTERSECT INTERVAL INTO IS JOIN KEY LEFT LIKE LIMIT MONITOR NOT NULL
  OF ON OR ORDER OUTER OVER PARTITION PRIMARY REPLACE RIGHT SELECT SET SHOW SYSTEM_TIME TABLE TABLES TEMPORARY THEN TRUE UNION
  USING VALUES VIEW VIEWS WATERMARK WHEN WHERE WITH`.split(/\s+/),
);
const TOKENS = /(?<comment>--.*|\/\*[^]*?(?:\*\/|$))|(?<literal>'[^']*'?|\d[\d.]*)|`[^`]*`?|[\p{L}_][\p{L}\d_]*|\s+|[^]/gu;

export class Editor {
  input = el("textarea", { "aria-label": "SQL", spellcheck: "false", autocapitalize: "off", wrap: "off" });
  #copy = el("pre", { "aria-hidden": "true" });
  #lineNumbers = el("pre", { class: "line-numbers", "aria-hidden": "true" });
  element = el("div", { class: "editor" }, this.#lineNumbers, el("div", {}, this.#copy, this.input));

  /** @param {string} text */
  constructor(text) {
    this.input.value = text;
    this.input.addEventListener("input", () => this.draw());
    this.input.addEventListener("scroll", () => this.#followScroll());
    this.draw();
  }

  /**
   * Marks the token at an offset, and puts the caret there.
   * @param {number} offset
   */
  markError(offset) {
    this.draw(offset);
    this.input.focus();
    this.input.setSelectionRange(offset, offset);
    const mark = this.#copy.querySelector("mark");
    if (mark) this.input.scrollTo(Math.max(0, mark.offsetLeft - this.input.clientWidth + 200), mark.offsetTop - this.input.clientHeight / 2);
    this.#followScroll();
  }

  /** @param {number} [errorAt] */
  draw(errorAt) {
    const text = this.input.value;
    const colour = text.length > MAX_COLOURED_CHARACTERS ? (/** @type {string} */ part) => [part] : coloured;
    if (errorAt === undefined) {
      this.#copy.replaceChildren(...colour(text));
    } else {
      const rest = text.slice(errorAt);
      const token = /^\S/.test(rest) ? (rest.matchAll(TOKENS).next().value?.[0] ?? "") : "";
      this.#copy.replaceChildren(...colour(text.slice(0, errorAt)), el("mark", {}, token), ...colour(rest.slice(token.length)));
    }
    this.input.ariaInvalid = errorAt === undefined ? null : "true";
    this.#lineNumbers.textContent = text.split("\n").map((_, i) => i + 1).join("\n");
    this.#followScroll();
  }

  #followScroll() {
    this.#copy.style.translate = `${-this.input.scrollLeft}px ${-this.input.scrollTop}px`;
    this.#lineNumbers.style.translate = `0 ${-this.input.scrollTop}px`;
  }
}

/** @param {string} text */
function coloured(text) {
  return Array.from(text.matchAll(TOKENS), ({ 0: token, groups }) => {
    const kind = groups?.comment ? "comment" : groups?.literal ? "literal" : KEYWORDS.has(token.toUpperCase()) && "keyword";
    return kind ? el("span", { class: kind }, token) : token;
  });
}

/**
 * The offset of a position as the server gives it: from 1, and in characters rather than UTF-16 units.
 * @type {(text: string, line: number, column: number) => number}
 */
export function offsetOf(text, line, column) {
  const lines = text.split("\n");
  const start = lines.slice(0, line - 1).reduce((sum, { length }) => sum + length + 1, 0);
  return Math.min(text.length, start + [...(lines[line - 1] ?? "")].slice(0, column - 1).join("").length);
}
