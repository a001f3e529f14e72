import {
  type Action,
  asList,
  defined,
  type Layer,
  type Mode,
  oneOrMany,
  type Rule,
} from "@/shared/policy/document";
import { readAmount, readExpiry, readName } from "@/shared/policy/pasted";
import { matchValues, readMatch } from "./matchValues";

const text = (value: string | number | undefined) => String(value ?? "");

/** A rule as the form holds it. */
export function ruleValues(rule: Partial<Rule>) {
  const { rate, cookie } = rule;
  return {
    name: text(rule.name),
    description: text(rule.description),
    action: (rule.action ?? "drop") as Action,
    match: matchValues(rule.match ?? {}),
    except: rule.except && matchValues(rule.except),
    mode: (rule.mode ?? "enforce") as Mode,
    expires: text(rule.expires),
    layer: (rule.layer ?? "auto") as Layer | "auto",
    unit: (rate?.bps === undefined ? "pps" : "bps") as "pps" | "bps",
    limit: text(rate?.pps ?? rate?.bps),
    burst: text(rate?.burst),
    per: asList<string>(rate?.per).filter((key) => key !== "rule"),
    prefixIpv4: text(rate?.prefix?.ipv4),
    prefixIpv6: text(rate?.prefix?.ipv6),
    mssIpv4: text(cookie?.mss?.ipv4),
    mssIpv6: text(cookie?.mss?.ipv6),
    windowScale: text(cookie?.window_scale),
    cookieTtl: text(cookie?.ttl),
    validateAcks: cookie?.validate_acks ?? false,
    abovePps: text(cookie?.above_pps),
    maxRepliesPps: text(cookie?.max_replies_pps),
  };
}

export type RuleValues = ReturnType<typeof ruleValues>;

function unlessEmpty(shape: object): object | undefined {
  const kept = defined(shape);
  return Object.keys(kept).length ? kept : undefined;
}

const byFamily = (ipv4: string, ipv6: string) =>
  unlessEmpty({ ipv4: readAmount(ipv4), ipv6: readAmount(ipv6) });

function readRate(values: RuleValues) {
  const [ipv4, ipv6] = [values.prefixIpv4.replace("/", ""), values.prefixIpv6.replace("/", "")];
  return defined({
    // Left empty, it is sent as text, so that the refusal names this field.
    [values.unit]: readAmount(values.limit) ?? "",
    burst: values.unit === "pps" ? readAmount(values.burst) : undefined,
    per: oneOrMany(values.per),
    prefix: values.per.includes("source") ? byFamily(ipv4, ipv6) : undefined,
  });
}

function readCookie(values: RuleValues) {
  return unlessEmpty({
    mss: byFamily(values.mssIpv4, values.mssIpv6),
    window_scale: readAmount(values.windowScale),
    ttl: readAmount(values.cookieTtl),
    validate_acks: values.validateAcks || undefined,
    above_pps: readAmount(values.abovePps),
    max_replies_pps: readAmount(values.maxRepliesPps),
  });
}

/** The rule that the form spells, with defaults left out. It is not checked yet. */
export function readRule(values: RuleValues, now: number): Rule {
  return defined({
    name: readName(values.name),
    description: values.description.trim() || undefined,
    match: readMatch(values.match),
    except: values.except && unlessEmpty(readMatch(values.except)),
    action: values.action,
    rate: values.action === "rate_limit" ? readRate(values) : undefined,
    cookie: values.action === "syn_cookie" ? readCookie(values) : undefined,
    mode: values.mode === "enforce" ? undefined : values.mode,
    expires: readExpiry(values.expires, now),
    layer: values.layer === "auto" ? undefined : values.layer,
  }) as Rule;
}

/** A name for a rule whose author gave none, such as drop-udp-from-123. */
export function suggestName({ action, match }: Rule): string {
  const [from, to] = [asList(match.src_port)[0], asList(match.dst_port)[0]];
  const words = [
    action,
    asList(match.protocol)[0],
    from !== undefined && `from-${from}`,
    to,
    asList(match.src)[0],
  ];
  return words
    .filter((word) => word !== undefined && word !== false)
    .join("-")
    .replace(/[^a-z0-9.]+/g, "-");
}
