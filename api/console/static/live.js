// A table's or view's rows beside its changelog.

import { ERRORS_TABLE } from "./catalog.js";
import { el, panel, setNotice, setText } from "./dom.js";
import { Feed } from "./feed.js";
import { count, counted } from "./format.js";
import { Grid } from "./grid.js";

/** @import { Relation } from "./api.js" */
/** @import { Part } from "./cards.js" */

/** Changes are drawn no more often than this, which is as fast as they can be read. Scrolling is drawn at every frame. */
const DRAW_MS = 200;
const ERROR_WIDTHS = "150px minmax(120px, 3fr) minmax(120px, 2fr) 215px";

/** @type {(relation: Relation) => Part & {close(): void}} */
export function liveRows(relation) {
  let drawing = 0;
  let drawnAt = 0;
  let pausedByUser = false;
  const feed = new Feed(relation, drawSoon);
  const isErrors = relation.name === ERRORS_TABLE;
  if (isErrors) feed.rows.sortBy({ column: relation.columns.findIndex(({ name }) => name === "failed_at"), descending: true });
  const rows = new Grid("Rows", relation.columns, { key: relation.key, widths: isErrors ? ERROR_WIDTHS : undefined, onSort: sortBy });
  const changes = new Grid("Changelog", [{ name: "seq", type: "" }, { name: "row", type: "" }], { widths: "84px minmax(0, 1fr)" });
  const size = el("span", { class: "muted size" });
  const state = el("span", { class: "state", role: "status" });
  const problem = el("p", { class: "notice bad", role: "alert", hidden: true });
  const pause = el("button", {}, "Pause");
  const filter = el("input", { type: "search", placeholder: "column=value", "aria-label": "Filter, as column=value" });
  const filterForm = el("form", {}, filter);

  function drawSoon() {
    drawing ||= setTimeout(draw, drawnAt + DRAW_MS - performance.now());
  }

  function draw() {
    drawing = 0;
    drawnAt = performance.now();
    feed.rows.settle(drawnAt);
    const none = isErrors ? "No row has failed." : "No rows.";
    rows.show(feed.rows, feed.state === "live" ? none : "", feed.rows.sort);
    changes.show(feed.changelog, "Changes appear here as they happen.");
    setText(size, describeSize(feed, relation));
    setText(state, (state.dataset.state = feed.state));
    setNotice(problem, feed.problem);
  }

  /** @param {number} column */
  function sortBy(column) {
    const { sort } = feed.rows;
    feed.rows.sortBy({ column, descending: sort.column === column && !sort.descending });
    draw();
  }

  // A browser allows a server six connections, so a tab that is out of sight gives up its own.
  function followIfWanted() {
    setText(pause, pausedByUser ? "Resume" : "Pause");
    if (pausedByUser || document.hidden) feed.pause();
    else feed.start(filter.value.trim());
  }

  /** @param {Event} event */
  function applyFilter(event) {
    event.preventDefault();
    pausedByUser = false;
    followIfWanted();
  }

  pause.addEventListener("click", () => {
    pausedByUser = !pausedByUser;
    followIfWanted();
  });
  filterForm.addEventListener("submit", applyFilter);
  filter.addEventListener("input", (event) => filter.value === "" && applyFilter(event));
  document.addEventListener("visibilitychange", followIfWanted);
  followIfWanted();
  const markExpiry = setInterval(drawSoon, 250);

  return {
    element: el("div", { class: isErrors ? "live stacked" : "live" },
      panel("rows", "Rows", [size, filterForm], problem, rows.element),
      panel("changelog", "Changelog", [state, pause], changes.element)),
    update: (catalog) => feed.keepUpWith(catalog.relations.get(relation.name)?.status.seq ?? 0),
    close() {
      document.removeEventListener("visibilitychange", followIfWanted);
      feed.pause();
      clearInterval(markExpiry);
      clearTimeout(drawing);
      rows.close();
      changes.close();
    },
  };
}

/** @type {(feed: Feed, relation: Relation) => string} */
function describeSize({ snapshot, rows: { held, total } }, relation) {
  if (snapshot) return `${count(snapshot.total)} so far`;
  if (relation.append_only && held > 0) return `the latest ${count(held)}`;
  return held < total ? `${count(held)} of ${count(total)}; filter to see the others` : counted(total, "row");
}
