import { fieldRefusal } from "@/shared/api/client";
import type { Labels } from "./document";

const NEEDS_QUOTES = /[\s,;"]/;
const PAIR = /([^\s,;=:"]+)\s*[=:]\s*("(?:[^"\\]|\\.)*"|[^\s,;"]*)/g;

const quoted = (value: string) => `"${value.replace(/["\\]/g, "\\$&")}"`;

export const formatLabels = (labels: Labels = {}) =>
  Object.entries(labels)
    .map(([key, value]) => `${key}=${!value || NEEDS_QUOTES.test(value) ? quoted(value) : value}`)
    .join(", ");

/** Reads `role=web, site: "New York"`. What it cannot read is refused, as leaving it out would select more hosts. */
export function readLabels(text: string, field: string): Labels {
  const stray = text.replace(PAIR, "").match(/[^\s,;]+/);
  if (stray) throw fieldRefusal(field, `${stray[0]} is not a label: write key=value, such as role=web`);
  const labels = new Map<string, string>();
  for (const [, key = "", value = ""] of text.matchAll(PAIR)) {
    if (labels.has(key))
      throw fieldRefusal(field, `${key} is given twice: a host has one value for each label`);
    labels.set(key, value.replace(/^"|"$/g, "").replace(/\\(["\\])/g, "$1"));
  }
  return Object.fromEntries(labels);
}
