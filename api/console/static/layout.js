// Places a pipeline in columns, with its sources on the left.

/** @import { Relation } from "./api.js" */
/** @typedef {{name: string, column: number, x: number, y: number, height: number, inputs: Box[], relation?: Relation}} Box */

export const NODE_WIDTH = 208;
const NODE_HEIGHT = 56;
const COLUMN_GAP = 72;
const ROW_GAP = 14;

/**
 * An edge that passes a column gets a flat box there, with no relation, so that it runs between the nodes.
 * @param {Relation[]} relations
 */
export function layOut(relations) {
  const byName = new Map(relations.map((relation) => [relation.name, relation]));
  /** @type {Map<string, Box[]>} each relation's box, and then those that carry its edges onward */
  const chains = new Map();
  /** @type {Box[][]} */
  const columns = [];

  /** @param {Omit<Box, "x" | "y">} box */
  function add(box) {
    const placed = { ...box, x: box.column * (NODE_WIDTH + COLUMN_GAP), y: 0 };
    (columns[box.column] ??= []).push(placed);
    return placed;
  }

  /** @type {(relation: Relation) => Box[]} */
  function chainOf(relation) {
    const known = chains.get(relation.name);
    if (known) return known;
    /** @type {Box[]} */
    const chain = [];
    chains.set(relation.name, chain); // it stays empty along a cycle, whose last edge is left out
    const sources = [...new Set(relation.inputs)].flatMap((name) => byName.get(name) ?? []).map(chainOf).filter((source) => source.length > 0);
    const column = Math.max(-1, ...sources.map((source) => source[0].column)) + 1;
    const inputs = sources.map((source) => {
      const { name, column: start } = source[0];
      while (start + source.length < column) source.push(add({ name, column: start + source.length, height: 0, inputs: source.slice(-1) }));
      return source[column - 1 - start];
    });
    chain.push(add({ name: relation.name, column, height: NODE_HEIGHT, inputs, relation }));
    return chain;
  }

  // Starting from the sinks and views puts the sources of each side by side.
  relations.toSorted((a, b) => Number(a.kind === "table") - Number(b.kind === "table") || a.name.localeCompare(b.name)).forEach(chainOf);
  const heightOf = (/** @type {Box[]} */ column) => column.reduce((sum, box) => sum + box.height + ROW_GAP, -ROW_GAP);
  const height = Math.max(0, ...columns.map(heightOf));
  const pull = (/** @type {Box} */ box) => box.inputs.reduce((sum, input) => sum + middleOf(input), 0) / (box.inputs.length || 1);
  for (const column of columns) {
    let y = (height - heightOf(column)) / 2;
    for (const box of column.sort((a, b) => pull(a) - pull(b))) {
      box.y = y;
      y += box.height + ROW_GAP;
    }
  }
  return { boxes: columns.flat(), width: Math.max(0, columns.length * (NODE_WIDTH + COLUMN_GAP) - COLUMN_GAP), height };
}

/** @param {Box} box */
export const middleOf = (box) => box.y + box.height / 2;
