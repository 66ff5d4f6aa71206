// The tables, views and sinks as last polled, and their rates.

import { request } from "./api.js";

/** @import { Relation } from "./api.js" */

export const ERRORS_TABLE = "joinery_errors";
const HISTORY_SAMPLES = 30;
const POLL_TIMEOUT_MS = 10_000;
/** A poll that follows an action comes too soon after the last to give a steady rate. */
const MIN_SAMPLE_MS = 500;

export class Catalog {
  /** @type {Map<string, Relation>} */
  relations = new Map();
  /** @type {{name: string, rows: number}[]} */
  loading = [];
  /** Changes when anything but a status does. */
  shape = "";
  /** @type {Map<string, {at: number, changes: number, rates: number[]}>} */
  #history = new Map();

  async poll() {
    const signal = AbortSignal.timeout(POLL_TIMEOUT_MS);
    const [tables, views, sinks] = await Promise.all(
      ["tables", "views", "sinks"].map(async (kind) => (await request(`v1/${kind}`, { signal })).json()),
    );
    this.set([...tables.tables, ...views.views, ...sinks.sinks], tables.loading);
  }

  /**
   * @param {Relation[]} relations
   * @param {Catalog["loading"]} loading
   */
  set(relations, loading = []) {
    this.relations = new Map(relations.map((relation) => [relation.name, relation]));
    this.loading = loading;
    this.shape = JSON.stringify(relations.map(shapeOf));
    const at = performance.now();
    this.#history = new Map(
      relations.map(({ name, status: { changes } }) => {
        const last = this.#history.get(name);
        if (!last) return [name, { at, changes, rates: [] }];
        if (at - last.at < MIN_SAMPLE_MS) return [name, last];
        const rate = (Math.max(0, changes - last.changes) * 1000) / (at - last.at); // a restart sets the counts back
        return [name, { at, changes, rates: [...last.rates, rate].slice(-HISTORY_SAMPLES) }];
      }),
    );
  }

  /**
   * Changes a second at each recent poll, oldest first.
   * @param {string} name
   */
  rates(name) {
    return this.#history.get(name)?.rates ?? [];
  }

  /** @param {string} name */
  rate(name) {
    return this.rates(name).at(-1) ?? 0;
  }

  /** Everything but the errors table, unless something reads it. */
  pipeline() {
    const all = [...this.relations.values()];
    return all.some((r) => r.inputs.includes(ERRORS_TABLE)) ? all : all.filter((r) => r.name !== ERRORS_TABLE);
  }

  /**
   * A relation and everything that feeds it.
   * @param {Relation} relation
   */
  upstream(relation) {
    return this.#reach(relation, (r) => r.inputs.flatMap((name) => this.relations.get(name) ?? []));
  }

  /**
   * A relation and everything that it feeds.
   * @param {Relation} relation
   */
  downstream(relation) {
    return this.#reach(relation, ({ name }) => [...this.relations.values()].filter((r) => r.inputs.includes(name)));
  }

  /**
   * @param {Relation} start
   * @param {(relation: Relation) => Relation[]} next
   */
  #reach(start, next) {
    const found = new Set([start]);
    for (const relation of found) next(relation).forEach((r) => found.add(r));
    return [...found];
  }
}

/** @param {Relation} relation */
export const shapeOf = (relation) => JSON.stringify({ ...relation, status: isLookedUp(relation) });

/** @param {Relation} relation */
export const isLookedUp = (relation) => relation.status.tiers !== undefined;

/** @param {Relation} relation */
export const isDimension = (relation) => relation.refreshable || relation.status.age_seconds !== undefined;

/** @param {Relation} relation */
export const isFailing = ({ status }) => Boolean(status.last_error || status.stuck || status.gone);

/** @param {Relation} relation */
export function roleOf(relation) {
  if (relation.kind !== "table") return relation.kind;
  if (isDimension(relation)) return "dimension";
  return relation.append_only ? "stream" : "table";
}

/** @param {Relation} relation */
export const linkTo = (relation) => `#/${relation.kind}/${encodeURIComponent(relation.name)}`;
