/** What the page shows. All of it is in the URL, so that a link shows a colleague the same. */

import { getRouteApi } from "@tanstack/react-router";
import { useMemo } from "react";
import type { Breakdown } from "@/shared/charts/series";
import type { Unit } from "@/shared/live/units";
import type { Labels } from "@/shared/policy/document";

export const RANGES = {
  "5m": { label: "Last 5 minutes", seconds: 300 },
  "15m": { label: "Last 15 minutes", seconds: 900 },
  "1h": { label: "Last hour", seconds: 3600 },
  "6h": { label: "Last 6 hours", seconds: 6 * 3600 },
  "24h": { label: "Last 24 hours", seconds: 86400 },
  "7d": { label: "Last 7 days", seconds: 7 * 86400 },
  "30d": { label: "Last 30 days", seconds: 30 * 86400 },
  "1y": { label: "Last year", seconds: 365 * 86400 },
};

export interface View {
  scope: { host?: string; label?: string[] };
  range: keyof typeof RANGES;
  /** A fixed span in seconds since 1970, in place of the moving range. */
  zoom?: [number, number];
  unit: Unit;
  by: Breakdown;
  where: string[];
}

type Search = Record<string, unknown>;

const words = (value: unknown) => (value === undefined ? [] : String(value).split(" ").filter(Boolean));
const spelled = (seconds: number) => new Date(Math.round(seconds) * 1000).toISOString().replace(".000", "");

export function readView(search: Search): View {
  const [from, to] = [Date.parse(String(search.from)) / 1000, Date.parse(String(search.to)) / 1000];
  const label = [search.label ?? []].flat().map(String);
  return {
    scope: { host: words(search.host)[0], label: label.length ? label : undefined },
    range: Object.hasOwn(RANGES, String(search.range)) ? (search.range as View["range"]) : "5m",
    zoom: from < to ? [from, to] : undefined,
    unit: search.unit === "bps" ? "bps" : "pps",
    by: search.by === "layer" ? "layer" : "verdict",
    where: [...new Set(words(search.where))],
  };
}

/** The defaults are left out. */
export function writeView({ scope, range, zoom, unit, by, where }: View): Search {
  return {
    host: scope.host,
    label: scope.label?.length === 1 ? scope.label[0] : scope.label,
    range: range === "5m" ? undefined : range,
    from: zoom && spelled(zoom[0]),
    to: zoom && spelled(zoom[1]),
    unit: unit === "pps" ? undefined : unit,
    by: by === "verdict" ? undefined : by,
    where: where.join(" ") || undefined,
  };
}

/** The scope as a policy's `hosts`. */
export function selectorOf({ host, label = [] }: View["scope"]): Labels {
  const pairs = label.map((pair) => pair.split(/=(.*)/s, 2));
  return Object.fromEntries(host ? [...pairs, ["floodwall/host", host]] : pairs);
}

const route = getRouteApi("/");

export type ChangeView = (change: Partial<View>) => void;

export function useView(): [View, ChangeView] {
  const search = route.useSearch();
  const navigate = route.useNavigate();
  const view = useMemo(() => readView(search), [search]);
  return [
    view,
    (change) => navigate({ to: "/", search: writeView({ ...view, ...change }), resetScroll: false }),
  ];
}
