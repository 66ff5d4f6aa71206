// The list of tables, views and sinks.

import { ERRORS_TABLE, isFailing, linkTo, roleOf } from "./catalog.js";
import { byId, el, setNotice, setText } from "./dom.js";
import { count, rate } from "./format.js";

/** @import { Catalog } from "./catalog.js" */

const MAX_NAMES = 300;
const HEADINGS = { table: "Tables", view: "Views", sink: "Sinks" };

export class Sidebar {
  find = byId("find", HTMLInputElement);
  #list = byId("relations", HTMLElement);
  #catalog;
  #shape = "";
  /** @type {Map<string, HTMLAnchorElement>} */
  #links = new Map();

  /** @param {Catalog} catalog */
  constructor(catalog) {
    this.#catalog = catalog;
    this.find.addEventListener("input", () => this.update());
    this.find.addEventListener("keydown", (event) => this.#press(event));
    this.#list.addEventListener("keydown", (event) => this.#press(event));
  }

  update() {
    const catalog = this.#catalog;
    const shape = catalog.shape + this.find.value;
    if (this.#shape !== shape) this.#build();
    this.#shape = shape;
    for (const [name, link] of this.#links) {
      const relation = catalog.relations.get(name);
      setText(link.children[1], catalog.rate(name) > 0 ? rate(catalog.rate(name)) : "");
      link.classList.toggle("failing", relation !== undefined && isFailing(relation));
    }
    const errors = catalog.relations.get(ERRORS_TABLE)?.status.rows;
    setNotice(byId("error-count", HTMLElement), errors ? count(errors) : "");
    for (const link of document.querySelectorAll(".sidebar nav a")) {
      link.ariaCurrent = link.getAttribute("href") === (location.hash || "#/") ? "page" : null;
    }
  }

  #build() {
    const wanted = this.find.value.trim().toLowerCase();
    const found = this.#catalog.pipeline().filter(({ name }) => name.toLowerCase().includes(wanted));
    this.#links.clear();
    this.#list.replaceChildren();
    for (const [kind, heading] of Object.entries(HEADINGS)) {
      const relations = found.filter((relation) => relation.kind === kind);
      if (relations.length > 0) this.#list.append(el("h2", {}, heading));
      for (const relation of relations.slice(0, MAX_NAMES)) {
        const name = el("span", { class: "name", "data-role": roleOf(relation) }, relation.name);
        this.#links.set(relation.name, this.#list.appendChild(el("a", { href: linkTo(relation), title: relation.name }, name, el("small"))));
      }
      if (relations.length > MAX_NAMES) this.#list.append(el("p", { class: "muted" }, `Find ${count(relations.length - MAX_NAMES)} more by name.`));
    }
    if (wanted && found.length === 0) this.#list.append(el("p", { class: "muted" }, "No name matches."));
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const stops = [this.find, ...this.#links.values()];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      stops[stops.findIndex((stop) => stop === event.target) + step]?.focus();
    } else if (event.key === "Enter" && event.target === this.find) {
      (this.#links.get(this.find.value.trim()) ?? stops[1])?.click();
      this.find.value = "";
      this.update();
    } else {
      return;
    }
    event.preventDefault();
  }
}
