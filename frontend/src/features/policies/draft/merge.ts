import equal from "fast-deep-equal";
import type { Policy, Rule } from "@/shared/policy/document";
import { byName, movedRules } from "./changes";

/** A rule or a setting that two people changed in different ways. A side is undefined if it removed it. */
export type Clash =
  | { id: string; kind: "rule"; name: string; mine?: Rule; theirs?: Rule }
  | { id: string; kind: "setting"; name: string; mine: unknown; theirs: unknown };

const SETTINGS = ["description", "hosts", "interfaces", "priority", "tests"] as const;

/** Their order, with the rules that I added or moved put after the rule that they follow in mine. */
function mergeOrder(base: Rule[], mine: Rule[], theirs: Rule[]): string[] {
  const moved = movedRules(base, mine);
  const order = theirs.map((rule) => rule.name).filter((name) => !moved.has(name));
  const placed = new Set(order);
  mine.forEach(({ name }, index) => {
    if (placed.has(name)) return;
    const previous = mine[index - 1];
    order.splice(previous ? order.indexOf(previous.name) + 1 : 0, 0, name);
  });
  return order;
}

/** My changes to `base`, made again on top of `theirs`. In a clash mine stands, unless its id is `yielded`. */
export function reapply(base: Policy | undefined, mine: Policy, theirs: Policy, yielded = new Set<string>()) {
  const clashes: Clash[] = [];
  function choose<Value>(kind: Clash["kind"], name: string, was: Value, my: Value, their: Value): Value {
    if (equal(my, was)) return their;
    if (equal(their, was) || equal(my, their)) return my;
    const id = `${kind} ${name}`;
    clashes.push({ id, kind, name, mine: my, theirs: their } as Clash);
    return yielded.has(id) ? their : my;
  }

  const settings = SETTINGS.map((key) => [key, choose("setting", key, base?.[key], mine[key], theirs[key])]);
  const baseRules = base?.rules ?? [];
  const [was, my, their] = [byName(baseRules), byName(mine.rules), byName(theirs.rules)];
  const rules = mergeOrder(baseRules, mine.rules, theirs.rules).flatMap(
    (name) => choose("rule", name, was.get(name), my.get(name), their.get(name)) ?? [],
  );
  const document: Policy = {
    version: mine.version,
    name: mine.name,
    ...Object.fromEntries(settings.filter(([, value]) => value !== undefined)),
    rules,
  };
  return { document, clashes };
}
