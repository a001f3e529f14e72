import type { Rule } from "./document";
import { ruleSentence } from "./sentence";

const texts = new WeakMap<Rule, string>();

function textOf(rule: Rule): string {
  // The sentence shortens long lists of values, so the document is searched as well.
  const text = texts.get(rule) ?? `${ruleSentence(rule)} ${JSON.stringify(rule)}`.toLowerCase();
  texts.set(rule, text);
  return text;
}

/** A test for texts that hold every word of the search. */
export function searchFor(search: string): (text: string) => boolean {
  const words = search.toLowerCase().split(/\s+/);
  return (text) => {
    const lower = text.toLowerCase();
    return words.every((word) => lower.includes(word));
  };
}

export function searchRules(rules: Rule[], search: string) {
  const rows = rules.map((rule, index) => ({ rule, index }));
  const found = searchFor(search);
  return search ? rows.filter(({ rule }) => found(textOf(rule))) : rows;
}
