// The first page: the whole pipeline, its dimensions and its sinks.

import { dimensionCard, loadingCard, sinkCard } from "./cards.js";
import { isDimension } from "./catalog.js";
import { el, panel } from "./dom.js";
import { Graph } from "./graph.js";

/** @import { Part } from "./cards.js" */
/** @import { Page } from "./main.js" */

const MAX_CARDS = 100;

/** @returns {Page} */
export function overviewPage() {
  const graph = new Graph();
  const welcome = el("p", { class: "empty" }, "There is nothing here yet. ", el("a", { href: "#/sql" }, "Create a table and a view"), " to begin.");
  const [loads, dimensions, sinks] = [0, 1, 2].map(() => el("div", { class: "cards" }));
  const dimensionGroup = el("section", { class: "group" }, el("h2", {}, "Dimensions"), loads, dimensions);
  const sinkGroup = el("section", { class: "group" }, el("h2", {}, "Sinks"), sinks);
  let shape = "";
  /** @type {Part[]} */
  let cards = [];

  /** @type {(list: HTMLElement, relations: import("./api.js").Relation[], card: typeof sinkCard) => Part[]} */
  function fill(list, relations, card) {
    const parts = relations.slice(0, MAX_CARDS).map(card);
    list.replaceChildren(...parts.map((part) => part.element));
    if (relations.length > MAX_CARDS) list.append(el("p", { class: "muted" }, `${relations.length - MAX_CARDS} more are in the list of names.`));
    return parts;
  }

  return {
    title: "Pipeline",
    element: el("div", { class: "page" },
      el("header", { class: "title" }, el("h1", {}, "Pipeline")),
      panel("pipeline", "Sources, views and sinks", [el("span", { class: "muted" }, "changes a second")], graph.element, welcome),
      dimensionGroup, sinkGroup),
    update(catalog) {
      const relations = catalog.pipeline();
      if (shape !== catalog.shape) {
        shape = catalog.shape;
        cards = [...fill(dimensions, relations.filter(isDimension), dimensionCard), ...fill(sinks, relations.filter((r) => r.kind === "sink"), sinkCard)];
      }
      graph.update(catalog, () => relations);
      graph.element.hidden = !(welcome.hidden = relations.length > 0);
      loads.replaceChildren(...catalog.loading.map(loadingCard));
      dimensionGroup.hidden = !loads.hasChildNodes() && !dimensions.hasChildNodes();
      sinkGroup.hidden = !sinks.hasChildNodes();
      for (const card of cards) card.update(catalog);
    },
  };
}
