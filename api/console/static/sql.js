// The page that runs SQL.

import { Problem, parseExactly, request } from "./api.js";
import { loadingCard } from "./cards.js";
import { linkTo } from "./catalog.js";
import { el, panel, setNotice, whileBusy } from "./dom.js";
import { Editor, offsetOf } from "./editor.js";
import { cellText, counted } from "./format.js";
import { Grid } from "./grid.js";

/** @import { Column, Row } from "./api.js" */
/** @import { Catalog } from "./catalog.js" */
/** @import { Page } from "./main.js" */
/** @typedef {{statement: string, name?: string, columns?: Column[], rows?: Row[], warnings?: string[], plan?: {kind: string, name: string, change: string}[]}} Result */

const MAX_REPLY_BYTES = 32 << 20;
const MAX_RESULT_ROWS = 200_000;
const FIRST_SCRIPT = `CREATE TABLE words (word STRING);

CREATE VIEW counts AS
SELECT word, COUNT(*) AS n FROM words GROUP BY word;`;

/** The script outlives the page, but is not stored: it may hold a password. */
let draft = "";

/** @type {(catalog: Catalog, poll: () => Promise<void>) => Page} */
export function sqlPage(catalog, poll) {
  const editor = new Editor(draft || firstScript(catalog));
  const run = el("button", { class: "primary", "aria-keyshortcuts": "Control+Enter Meta+Enter" }, "Run");
  const failure = el("p", { class: "notice bad", role: "alert", hidden: true });
  const loads = el("div", { class: "cards" });
  const results = el("div", { class: "results" });
  /** @type {Grid[]} */
  let grids = [];

  function clear() {
    for (const grid of grids) grid.close();
    grids = [];
    results.replaceChildren();
    setNotice(failure, "");
  }

  /** @param {Result} result */
  function present({ statement, name = "", columns, rows = [], warnings = [], plan = [] }) {
    const notes = warnings.map((warning) => el("p", { class: "notice" }, warning));
    notes.push(...plan.map((effect) => el("p", { class: "notice" }, `${effect.kind} ${effect.name} ${effect.change}`)));
    if (!columns || /^(CREATE|ALTER|INSERT|DROP)/.test(statement)) {
      const made = catalog.relations.get(name);
      return panel("result", statement, [made ? el("a", { href: linkTo(made) }, name) : name, el("span", { class: "state", "data-state": "live" }, "done")], ...notes);
    }
    if (columns.length === 1 && rows.length > 0 && /^(EXPLAIN|SHOW CREATE)/.test(statement)) {
      return panel("result", statement, [], ...notes, el("pre", { tabindex: 0 }, rows.map((row) => cellText(row[columns[0].name])).join("\n")));
    }
    const grid = new Grid(statement, columns);
    const lines = rows.slice(0, MAX_RESULT_ROWS).map((row) => ({ cells: columns.map((column) => cellText(row[column.name])) }));
    grid.show(lines, "No rows.");
    grids.push(grid);
    const size = `${lines.length < rows.length ? `the first ${counted(lines.length, "row")} of ` : ""}${counted(rows.length, "row")}`;
    return panel("result", statement, [el("span", { class: "muted" }, size)], ...notes, grid.element);
  }

  async function execute() {
    const { value, selectionStart, selectionEnd } = editor.input;
    const [start, end] = selectionStart < selectionEnd ? [selectionStart, selectionEnd] : [0, value.length];
    const sql = value.slice(start, end);
    clear();
    editor.draw();
    try {
      const response = await request("v1/sql", { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify({ sql }) });
      /** @type {{results: Result[]}} */
      const reply = parseExactly(await boundedText(response));
      await poll();
      results.replaceChildren(...reply.results.map(present));
    } catch (error) {
      const { message, body: { line, column = 1 } } = Problem.from(error);
      if (!line) return setNotice(failure, message);
      const offset = start + offsetOf(sql, line, column);
      const before = value.slice(0, offset).split("\n");
      setNotice(failure, `Line ${before.length}, column ${[...before[before.length - 1]].length + 1}: ${message}`);
      if (editor.input.value === value) editor.markError(offset);
    }
  }

  run.addEventListener("click", () => whileBusy(run, execute));
  editor.input.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    run.click();
  });

  return {
    title: "SQL",
    element: el("div", { class: "page" },
      el("header", { class: "title" }, el("h1", {}, "SQL")),
      panel("script", "Script", [el("span", { class: "muted" }, "Ctrl+Enter runs it, or the selection"), run], editor.element),
      failure, loads, results),
    focus: editor.input,
    update: () => loads.replaceChildren(...catalog.loading.map(loadingCard)),
    close() {
      draft = editor.input.value;
      clear();
    },
  };
}

/** @param {Catalog} catalog */
function firstScript(catalog) {
  const relations = catalog.pipeline();
  const view = relations.find(({ kind }) => kind === "view");
  if (view) return `SELECT * FROM \`${view.name.replaceAll("`", "``")}\` LIMIT 100;`;
  return relations.length > 0 ? "SHOW TABLES;" : FIRST_SCRIPT;
}

/** @param {Response} response */
async function boundedText(response) {
  const reader = /** @type {ReadableStream<Uint8Array<ArrayBuffer>>} */ (response.body).getReader();
  const chunks = [];
  let size = 0;
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    chunks.push(read.value);
    if ((size += read.value.length) <= MAX_REPLY_BYTES) continue;
    await reader.cancel();
    throw new Problem(response.status, { detail: `The script ran, but its results are over ${MAX_REPLY_BYTES >> 20} MiB, which is too much to show. Add a LIMIT.` });
  }
  return new Blob(chunks).text();
}
