// Posts orders to the shop example from a page, with types generated from its /v1/openapi.json?numbers=string.
import createClient from "openapi-fetch";
import { fold } from "./fold.js";
import type { components, paths } from "./shop.js";

type Order = components["schemas"]["Order"];
type ByCity = components["schemas"]["ByCity"];

const server = new URLSearchParams(location.search).get("server") ?? "http://127.0.0.1:8080";
const client = createClient<paths>({ baseUrl: server });
const query = { numbers: "string" } as const;

function print(...words: unknown[]): void {
  document.getElementById("log")?.append(words.join(" ") + "\n");
}

function show(id: string, text: string): void {
  document.getElementById(id)?.replaceChildren(text);
}

async function post(body: Order[]): Promise<void> {
  const { data, error } = await client.POST("/v1/tables/orders/events/enriched", { params: { query }, body });
  if (error) return print("refused:", error.status, error.code, error.field);
  for (const { op, row } of data.changes ?? []) print(op, row.order_id, row.user_name, row.amount);
}

async function page(after?: string): Promise<void> {
  const { data, error } = await client.GET("/v1/tables/users/rows", { params: { query: { ...query, limit: 3, after } } });
  if (error) throw new Error(error.detail);
  print("page:", ...data.rows.map((user) => user.user_name));
  if (data.next) await page(data.next);
}

fold<ByCity>(
  `${server}/v1/views/by_city/changes?numbers=string`,
  (rows) => {
    show("totals", rows.map((row) => `${row.city} ${row.total}`).sort().join("\n"));
    show("state", "live");
  },
  () => show("state", "reconnecting"),
);

try {
  await post([
    { order_id: "9007199254740993", user_id: 1, amount: "12.50" },
    { order_id: "2", user_id: 2, amount: "5.25" },
  ]);
  await page();
  await post([{ order_id: "3", user_id: 1, amount: "123456789012" }]);
} catch (error) {
  print(error, `(does ${server} run with --cors-origin ${location.origin}?)`);
}
