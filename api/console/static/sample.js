// A valid value for any SQL type, to prefill the post form.

import { isNested, isNumeric } from "./format.js";

/** @import { Column } from "./api.js" */

/**
 * @param {Column} column
 * @returns {string} as it would be typed
 */
export function sampleOf({ name, type }) {
  const [, kind, size, scale] = /^(\w*)(?:\((\d+)(?:, (\d+))?\))?/.exec(type) ?? [];
  const now = new Date().toISOString();
  const parts = isNested(type) ? splitParts(type.slice(kind.length + 1, type.lastIndexOf(">"))) : [];
  switch (kind) {
    case "BOOLEAN": return "true";
    case "TINYINT": case "SMALLINT": case "INT": case "BIGINT": return "1";
    case "FLOAT": case "DOUBLE": return "1.5";
    case "DECIMAL": return `${size === scale ? 0 : 9}${scale === "0" ? "" : `.${"5".padEnd(Number(scale), "0")}`}`;
    case "DATE": return now.slice(0, 10);
    case "TIME": return now.slice(11, 19);
    case "TIMESTAMP": return now.slice(0, 19).replace("T", " ");
    case "TIMESTAMP_LTZ": return `${now.slice(0, 19)}Z`;
    case "BYTES": case "BINARY": case "VARBINARY": return "AQ==";
    case "ARRAY": return `[${jsonSample(name, parts[0])}]`;
    case "MAP": return `{${JSON.stringify(sampleOf({ name: "key", type: parts[0] }))}: ${jsonSample("value", parts[1])}}`;
    case "MULTISET": return `{${JSON.stringify(sampleOf({ name, type: parts[0] }))}: 1}`;
    case "ROW": return `{${parts.map(fieldSample).join(", ")}}`;
    default: return size ? name.slice(0, Number(size)) : name;
  }
}

/** @type {(name: string, type: string) => string} */
function jsonSample(name, type) {
  const text = sampleOf({ name, type });
  return isNumeric(type) || isNested(type) || type.startsWith("BOOLEAN") ? text : JSON.stringify(text);
}

/** @param {string} field such as "`unit price` INT" */
function fieldSample(field) {
  const [, quoted, bare, type] = /^(?:`((?:[^`]|``)*)`|(\S+)) (.*)$/s.exec(field) ?? [];
  const name = bare ?? quoted.replaceAll("``", "`");
  return `${JSON.stringify(name)}: ${jsonSample(name, type)}`;
}

/**
 * Splits at the commas that are outside brackets and quoted names.
 * @param {string} list
 */
function splitParts(list) {
  const parts = [""];
  let depth = 0;
  for (const [token] of list.matchAll(/`[^`]*`|, |./gs)) {
    if (token === "<" || token === "(") depth++;
    if (token === ">" || token === ")") depth--;
    if (token === ", " && depth === 0) parts.push("");
    else parts[parts.length - 1] += token;
  }
  return parts.filter(Boolean);
}
