// Figures and values as people read them.

const whole = new Intl.NumberFormat("en-US");
const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumFractionDigits: 1 });

/** @param {number} n */
export const count = (n) => whole.format(n);

/** @type {(n: number, noun: string) => string} */
export const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} perSecond */
export const rate = (perSecond) => `${compact.format(perSecond >= 10 ? Math.round(perSecond) : perSecond)}/s`;

/** @type {(part: number, all: number) => string} */
export const percent = (part, all) => (all === 0 ? "–" : `${Math.floor((1000 * part) / all) / 10}%`);

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${(n / 1024 ** power).toFixed(power === 0 ? 0 : 1)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 2 * 3600) return `${Math.round(seconds / 60)} min`;
  return seconds < 2 * 86400 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} d`;
}

/** @param {string} type a SQL type */
export const isNumeric = (type) => /^(TINYINT|SMALLINT|INT|BIGINT|DECIMAL|FLOAT|DOUBLE)/.test(type);

/** @param {string} type a SQL type */
export const isNested = (type) => /^(ARRAY|MAP|MULTISET|ROW)/.test(type);

/**
 * @param {unknown} value from a row's JSON
 * @returns {string | null}
 */
export function cellText(value) {
  if (value === null || value === undefined) return null;
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}
