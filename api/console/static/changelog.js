// The latest changes as they arrived: the newest transaction first, and each in its own order.

/** @import { Change } from "./api.js" */
/** @import { Line } from "./grid.js" */

export const MAX_CHANGES = 1000;
const MAX_CHARACTERS = 4_000_000;

export class Changelog {
  /** @type {{seq: number, changes: Change[], size: number}[]} */
  #transactions = [];
  length = 0;
  #characters = 0;

  /**
   * @param {number} seq
   * @param {Change[]} changes
   * @param {number} characters the size of their JSON
   */
  add(seq, changes, characters) {
    if (changes.length === 0) return;
    const each = characters / changes.length;
    const kept = changes.slice(0, Math.min(MAX_CHANGES, Math.ceil(MAX_CHARACTERS / each)));
    this.#transactions.unshift({ seq, changes: kept, size: each });
    this.length += kept.length;
    this.#characters += kept.length * each;
    while (this.length > MAX_CHANGES || (this.length > 1 && this.#characters > MAX_CHARACTERS)) {
      const oldest = this.#transactions[this.#transactions.length - 1];
      oldest.changes.pop();
      this.length--;
      this.#characters -= oldest.size;
      if (oldest.changes.length === 0) this.#transactions.pop();
    }
  }

  /**
   * @param {number} i
   * @returns {Line | undefined}
   */
  at(i) {
    for (const { seq, changes } of this.#transactions) {
      if (i < changes.length) return { cells: [String(seq), JSON.stringify(changes[i].row)], op: changes[i].op, markedUntil: Infinity };
      i -= changes.length;
    }
  }
}
