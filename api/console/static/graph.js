// The pipeline as a graph, with live rates.

import { isFailing, linkTo, roleOf } from "./catalog.js";
import { el, setText, svg } from "./dom.js";
import { count, rate } from "./format.js";
import { NODE_WIDTH, layOut, middleOf } from "./layout.js";

/** @import { Relation } from "./api.js" */
/** @import { Catalog } from "./catalog.js" */
/** @import { Box } from "./layout.js" */

const MAX_NODES = 300;
const SPARK = { width: 52, height: 16 };

export class Graph {
  element = el("div", { class: "graph" });
  #shape = "";
  /** @type {((catalog: Catalog) => void)[]} */
  #updates = [];

  /**
   * @param {Catalog} catalog
   * @param {() => Relation[]} choose picks what to draw, whenever the catalog's shape changes
   * @param {string} [current] the name to highlight
   */
  update(catalog, choose, current) {
    if (this.#shape !== catalog.shape) this.#build(choose(), current);
    this.#shape = catalog.shape;
    for (const update of this.#updates) update(catalog);
  }

  /** @type {(relations: Relation[], current?: string) => void} */
  #build(relations, current) {
    this.#updates = [];
    const drawn = relations.length > MAX_NODES ? relations.toSorted((a, b) => b.inputs.length - a.inputs.length).slice(0, MAX_NODES) : relations;
    const { boxes, width, height } = layOut(drawn);
    const edges = svg("svg", { width, height, "aria-hidden": "true" }, ...boxes.flatMap((box) => box.inputs.map((input) => this.#edge(input, box))));
    const nodes = boxes.flatMap((box) => (box.relation ? this.#node(box, box.relation, box.name === current) : []));
    this.element.replaceChildren(el("div", { class: "canvas" }, edges, ...nodes));
    const box = boxes.find(({ name, relation }) => relation && name === current);
    if (box) this.element.scrollTo(box.x + (NODE_WIDTH - this.element.clientWidth) / 2, middleOf(box) - this.element.clientHeight / 2);
    if (drawn !== relations) this.element.prepend(el("p", { class: "muted" }, `${MAX_NODES} of ${count(relations.length)} are drawn. Open one to see what it is joined to.`));
  }

  /** @type {(from: Box, to: Box) => Element} */
  #edge(from, to) {
    const [x, y] = [from.x + NODE_WIDTH, middleOf(to)];
    const bend = (x + to.x) / 2;
    const end = to.relation ? `h-1m-5 -4l5 4l-5 4` : `h${NODE_WIDTH + 1}`;
    const path = svg("path", { d: `M${x} ${middleOf(from)}C${bend} ${middleOf(from)} ${bend - 8} ${y} ${to.x - 8} ${y}h8${end}` });
    this.#updates.push((catalog) => path.classList.toggle("flowing", catalog.rate(from.name) > 0));
    return path;
  }

  /** @type {(box: Box, relation: Relation, isCurrent: boolean) => HTMLElement} */
  #node(box, relation, isCurrent) {
    const { name } = relation;
    const [speed, note, line] = [el("span", { class: "rate" }), el("small"), svg("polyline")];
    const role = roleOf(relation);
    const node = el("a", { class: "node", href: linkTo(relation), title: name, "data-role": role, "aria-current": isCurrent && "page" },
      el("b", {}, name), speed, note, svg("svg", { ...SPARK, "aria-hidden": "true" }, line));
    Object.assign(node.style, { left: `${box.x}px`, top: `${box.y}px`, width: `${NODE_WIDTH}px`, height: `${box.height}px` });
    this.#updates.push((catalog) => {
      const now = catalog.relations.get(name) ?? relation;
      setText(speed, rate(catalog.rate(name)));
      setText(note, `${role} · ${noteOn(now)}`);
      node.classList.toggle("failing", isFailing(now));
      line.setAttribute("points", sparkline(catalog.rates(name)));
    });
    return node;
  }
}

/** @param {Relation} relation */
function noteOn(relation) {
  const { stuck, gone, lag } = relation.status;
  if (isFailing(relation)) return stuck ? "stuck" : gone ? "gone" : "failing";
  if (lag > 0) return `lag ${count(lag)}`;
  return relation.connector ?? (relation.append_only ? "append-only" : "updating");
}

/** @param {number[]} rates */
function sparkline(rates) {
  const peak = Math.max(...rates) || 1;
  const step = SPARK.width / Math.max(1, rates.length - 1);
  return rates.map((value, i) => `${SPARK.width - (rates.length - 1 - i) * step},${SPARK.height - 1 - (value / peak) * (SPARK.height - 2)}`).join(" ");
}
