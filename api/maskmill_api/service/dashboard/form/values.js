// Between a spec's values and the text of fields. Values go to the service as text, which it converts and checks.

const LIST_ITEM = /"((?:[^"]|"")*)"|[^\s,]+/g;
const TIMES = ["budget", "max_time"];
const SEPARATOR_NAMES = { "\t": "tab", " ": "space" };

const typesOf = (schema) => schema.anyOf ?? [schema];
export const isList = (schema) => typesOf(schema).some(({ type }) => type === "array");

// Returns the values that a setting may have, each with its label. It is empty unless they are few.
export function choicesOf(schema) {
  if (typesOf(schema).some(({ type }) => type === "boolean")) return [["true", "yes"], ["false", "no"]];
  return typesOf(schema).flatMap((type) => type.enum ?? type.const ?? []).map((choice) => [choice, choice]);
}

// Spaces and commas part the items of a list. One that has either stands in quotes.
const itemsOf = (text) => [...text.matchAll(LIST_ITEM)].map(([bare, quoted]) => quoted?.replaceAll('""', '"') ?? bare);
const asItem = (item) => (/[\s,"]/.test(item) ? `"${item.replaceAll('"', '""')}"` : item);

// Returns undefined for an empty field, which keeps its default.
export function valueOf(text, schema) {
  if (!text.trim()) return undefined;
  return isList(schema) ? itemsOf(text) : text;
}

function asTime(seconds) {
  if (seconds % 3600 === 0) return `${seconds / 3600}h`;
  return seconds % 60 === 0 ? `${seconds / 60}m` : `${seconds}s`;
}

export function textOf(name, value) {
  if (Array.isArray(value)) return value.map(String).map(asItem).join(" ");
  if (TIMES.includes(name) && typeof value === "number") return asTime(value);
  return (name === "separator" && SEPARATOR_NAMES[value]) || String(value ?? "");
}
