// Polls the catalog, and shows the page that the URL's fragment names.

import { Problem, setTokens, tokens } from "./api.js";
import { Catalog, ERRORS_TABLE, linkTo, shapeOf } from "./catalog.js";
import { byId, el, setNotice, setText } from "./dom.js";
import { overviewPage } from "./overview.js";
import { relationPage, writableSources } from "./relation.js";
import { Sidebar } from "./sidebar.js";
import { sqlPage } from "./sql.js";
import { applyTheme, switchTheme } from "./theme.js";

/** @typedef {{title: string, element: HTMLElement, focus?: HTMLElement, update?(catalog: Catalog): void, close?(): void}} Page */

const POLL_MS = 1000;

const catalog = new Catalog();
const sidebar = new Sidebar(catalog);
const main = byId("page", HTMLElement);
const tokenDialog = byId("tokens", HTMLDialogElement);
const tokenInputs = [byId("token", HTMLInputElement), byId("write-token", HTMLInputElement)];
const tokenProblem = byId("token-problem", HTMLElement);

/** @type {{identity: string, page: Page} | undefined} */
let shown;
/** While the server refuses the token, polling waits for another. */
let locked = false;

/** @type {(title: string, text: string) => Page} */
const messagePage = (title, text) => ({ title, element: el("div", { class: "page" }, el("header", { class: "title" }, el("h1", {}, title)), el("p", { class: "muted" }, text)) });

/**
 * A page is made again whenever its identity changes.
 * @returns {[identity: string, make: () => Page]}
 */
function route() {
  const { hash } = location;
  if (locked) return ["locked", () => messagePage("A token is needed", "Choose Token, in the corner, to enter one.")];
  if (hash === "#/sql") return [hash, () => sqlPage(catalog, poll)];
  if (hash.length <= "#/".length) return ["#/", overviewPage];
  const relation = [...catalog.relations.values()].find((r) => linkTo(r) === hash);
  if (!relation) return [hash, () => messagePage("Not found", "Nothing has this name, or the token does not reach it.")];
  return [[relation, ...writableSources(catalog, relation)].map(shapeOf).join(), () => relationPage(catalog, relation)];
}

function render() {
  const [identity, make] = route();
  if (shown?.identity !== identity) {
    shown?.page.close?.();
    shown = { identity, page: make() };
    main.replaceChildren(shown.page.element);
    document.title = `${shown.page.title} · Joinery`;
  }
  shown.page.update?.(catalog);
  sidebar.update();
}

async function poll() {
  const problem = await catalog.poll().then(() => undefined, Problem.from);
  locked = problem?.status === 401 || problem?.status === 403;
  const connection = byId("connection", HTMLElement);
  connection.dataset.state = problem ? "refused" : "live";
  setText(connection, locked ? "Locked" : problem ? "Offline" : "Online");
  setNotice(byId("outage", HTMLElement), problem && !locked ? `${problem.message} What is shown may be out of date.` : "");
  setNotice(tokenProblem, problem && locked && tokens.main ? problem.message : "");
  if (locked) {
    catalog.set([]);
    askForTokens();
  }
  if (locked || !problem) render();
}

function askForTokens() {
  if (tokenDialog.open) return;
  [tokenInputs[0].value, tokenInputs[1].value] = [tokens.main, tokens.write];
  tokenDialog.showModal();
}

async function useTokens() {
  setTokens(tokenInputs[0].value.trim(), tokenInputs[1].value.trim());
  if (shown) shown.identity = "";
  await poll();
  if (!locked) tokenDialog.close();
}

/** @param {string} selector */
function focusOn(selector) {
  const element = main.querySelector(selector);
  if (element instanceof HTMLElement) element.focus();
  if (element instanceof HTMLInputElement) element.select();
}

/** @type {Record<string, () => void>} */
const shortcuts = {
  "/": () => sidebar.find.focus(),
  p: () => location.assign("#/"),
  s: () => location.assign("#/sql"),
  e: () => location.assign(`#/table/${ERRORS_TABLE}`),
  r: () => focusOn(".grid"),
  n: () => focusOn(".post input"),
  t: switchTheme,
};

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (event.target instanceof Element && event.target.matches("input, textarea, select")) {
    if (event.key === "Escape") main.focus();
  } else if (Object.hasOwn(shortcuts, event.key)) {
    event.preventDefault();
    shortcuts[event.key]();
  }
});
window.addEventListener("hashchange", () => {
  render();
  (shown?.page.focus ?? main).focus();
});
tokenDialog.addEventListener("submit", (event) => {
  event.preventDefault();
  useTokens();
});
byId("forget-tokens", HTMLElement).addEventListener("click", () => {
  for (const input of tokenInputs) input.value = "";
  useTokens();
});
byId("open-tokens", HTMLElement).addEventListener("click", askForTokens);
byId("theme", HTMLElement).addEventListener("click", switchTheme);
byId("skip", HTMLElement).addEventListener("click", () => main.focus());

applyTheme();
for (;;) {
  if (!locked && (!document.hidden || !shown)) await poll();
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
}
