// How a dimension or a sink is doing, and what can be done about it.

import { Problem, pathOf, request } from "./api.js";
import { isLookedUp, linkTo, roleOf } from "./catalog.js";
import { el, setNotice, setText, whileBusy } from "./dom.js";
import { bytes, count, counted, duration, percent, rate } from "./format.js";

/** @import { Relation, Status } from "./api.js" */
/** @import { Catalog } from "./catalog.js" */
/** @typedef {{element: HTMLElement, update(catalog: Catalog): void}} Part */

/** A list of named figures. */
export class Figures {
  element = el("dl", { class: "figures" });

  /** @param {Record<string, string>} figures */
  show(figures) {
    const entries = Object.entries(figures);
    if (this.element.children.length !== entries.length) this.element.replaceChildren(...entries.map(() => el("div", {}, el("dt"), el("dd"))));
    entries.forEach((texts, i) => texts.forEach((text, j) => setText(this.element.children[i].children[j], text)));
  }
}

/** @type {(relation: Relation, button: HTMLElement, ...content: HTMLElement[]) => HTMLElement} */
function card(relation, button, ...content) {
  const title = el("a", { href: linkTo(relation), class: "name", "data-role": roleOf(relation) }, relation.name);
  const header = el("header", {}, title, el("span", { class: "tag" }, relation.connector ?? ""), button);
  return el("article", { class: "card", "aria-label": relation.name }, header, ...content);
}

/**
 * Posts to a route, and says how it went.
 * @type {(path: string, outcome: HTMLElement, success: string) => Promise<Problem | undefined>}
 */
async function act(path, outcome, success) {
  const problem = await request(path, { method: "POST" }).then(() => undefined, Problem.from);
  outcome.className = problem ? "notice bad" : "muted";
  setNotice(outcome, problem?.message ?? `${success} at ${new Date().toLocaleTimeString()}.`);
  return problem;
}

/** @type {(relation: Relation) => Part} */
export function dimensionCard(relation) {
  const refresh = el("button", { hidden: !relation.refreshable, "aria-label": `Refresh ${relation.name}` }, "Refresh");
  const force = el("button", { class: "danger", hidden: true }, "Delete those rows");
  const figures = new Figures();
  const [bar, scanned] = [el("progress", { "aria-label": "Scan" }), el("span")];
  const scan = el("div", { class: "meter scan" }, el("span", {}, "scan"), bar, scanned);
  const tiers = el("div", { class: "tiers" });
  const failure = el("p", { class: "notice bad", hidden: true });
  const outcome = el("p", { role: "status", hidden: true });

  /** @type {(button: HTMLButtonElement, query: string) => void} */
  const offer = (button, query) =>
    button.addEventListener("click", () => whileBusy(button, async () => {
      const problem = await act(`${pathOf(relation)}/refresh${query}`, outcome, isLookedUp(relation) ? "Caches emptied" : "Refreshed");
      force.hidden = problem?.body.code !== "refresh_held";
    }));
  offer(refresh, "");
  offer(force, "?force=true");

  return {
    element: card(relation, refresh, figures.element, el("div", { class: "meters" }, tiers, scan), failure, outcome, force),
    update(catalog) {
      const { status } = catalog.relations.get(relation.name) ?? relation;
      const lookups = status.lookup_hits + status.lookup_misses;
      /** @type {Record<string, string>} */
      const held = isLookedUp(relation) ? { Rows: "on demand" } : {
        Age: status.age_seconds === undefined ? "–" : duration(status.age_seconds),
        Rows: count(status.rows),
        Memory: bytes(status.state_bytes),
      };
      figures.show({ ...held, Lookups: count(lookups), Found: percent(status.lookup_hits, lookups) });
      tiers.replaceChildren(...tierMeters(status.tiers ?? { memory: lookups }));
      scan.hidden = isLookedUp(relation);
      showScan(status, bar, scanned);
      const error = status.gone ? "Its source table was dropped, or no longer matches." : (status.last_error ?? "");
      setNotice(failure, error === outcome.textContent ? "" : error);
    },
  };
}

/**
 * Each tier's hit rate: its share of the keys that the tiers before it could not answer.
 * @param {Record<string, number>} tiers
 */
function tierMeters(tiers) {
  const depth = (/** @type {string} */ tier) => ({ memory: 0, redis: 1 })[tier] ?? 2;
  let asked = Object.values(tiers).reduce((sum, keys) => sum + keys, 0);
  return Object.entries(tiers).sort(([a], [b]) => depth(a) - depth(b)).map(([tier, keys]) => {
    const meter = el("div", { class: "meter" }, el("span", {}, tier),
      el("progress", { max: asked || 1, value: keys, "aria-label": `Hit rate of ${tier}` }),
      el("span", {}, asked === 0 ? "not asked yet" : `${percent(keys, asked)} of ${counted(asked, "key")}`));
    asked -= keys;
    return meter;
  });
}

/**
 * The size that the table had is the only estimate of a scan's length.
 * @type {(status: Status, bar: HTMLProgressElement, text: HTMLElement) => void}
 */
function showScan({ scanning, scanned_rows: read = 0, rows, tier }, bar, text) {
  bar.value = scanning ? Math.min(read / (rows || 1), 0.99) : 1;
  bar.classList.toggle("done", !scanning);
  const progress = read > 0 ? `${count(read)} of about ${count(rows)}` : "waiting for its source";
  setText(text, scanning ? progress : `loaded${tier ? ` from ${tier}` : ""}`);
}

/** @param {Catalog["loading"][number]} load */
export function loadingCard({ name, rows }) {
  return el("article", { class: "card", "aria-label": name },
    el("header", {}, el("span", { class: "name", "data-role": "dimension" }, name), el("span", { class: "tag" }, "first load")),
    el("div", { class: "meter" }, el("span", {}, "scan"), el("progress", { "aria-label": "First load" }), el("span", {}, `${counted(rows, "row")} so far`)));
}

/** @type {(relation: Relation) => Part} */
export function sinkCard(relation) {
  const skip = el("button", { class: "danger", hidden: true }, "Skip the change");
  const figures = new Figures();
  const failure = el("p", { class: "notice bad", hidden: true });
  const outcome = el("p", { role: "status", hidden: true });
  skip.addEventListener("click", () => whileBusy(skip, async () => {
    if (confirm(`${relation.name} will never get the change that it is stuck on. Skip it?`)) await act(`${pathOf(relation)}/skip`, outcome, "Skipped");
  }));
  return {
    element: card(relation, skip, figures.element, failure, outcome),
    update(catalog) {
      const { status } = catalog.relations.get(relation.name) ?? relation;
      figures.show({
        Lag: status.lag === 0 ? "caught up" : counted(status.lag, "transaction"),
        Delivered: count(status.changes),
        Rate: rate(catalog.rate(relation.name)),
      });
      skip.hidden = !status.stuck;
      setNotice(failure, status.last_error ?? "");
    },
  };
}
