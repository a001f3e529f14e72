import { useQuery } from "@tanstack/react-query";
import { useEffect, useMemo, useState } from "react";
import { api, unwrap } from "@/shared/api/client";
import { type Point, secondsOf } from "@/shared/charts/series";
import type { LiveEvent } from "@/shared/live/useLive";
import { RANGES, type View } from "./view";

const TAIL_POINTS = 60;
/** With longer steps a live second would be a dip beside their peaks. */
const LONGEST_LIVE_STEP = 5;
const GAP_SECONDS = 4;

const iso = (seconds: number) => new Date(seconds * 1000).toISOString();

function gapBefore(point: Point): Point {
  const rates = Object.keys(point).filter((name) => /_[pb]ps$/.test(name));
  return {
    ...point,
    ...Object.fromEntries(rates.map((name) => [name, null])),
    time: iso(secondsOf(point.time) - 1),
  };
}

/** The stored points, then the live ones that are newer, with a gap wherever the stream was down. */
export function joined(stored: Point[], tail: Point[], stepSeconds: number): Point[] {
  const points = [...stored];
  for (const point of stepSeconds <= LONGEST_LIVE_STEP ? tail : []) {
    const last = points.at(-1);
    const since = last ? secondsOf(point.time) - secondsOf(last.time) : 1;
    if (since < 0.5) continue;
    if (since > GAP_SECONDS + stepSeconds) points.push(gapBefore(point));
    points.push(point);
  }
  return points;
}

/** The chart's points. History is fetched again now and then, since hosts' buffered reports fill its gaps. */
export function useTraffic({ scope, range, zoom }: View, live: LiveEvent | undefined) {
  const { seconds } = RANGES[range];
  const key = JSON.stringify(scope);
  const [tail, setTail] = useState<{ key: string; points: Point[] }>({ key, points: [] });
  useEffect(() => {
    if (!live) return;
    const { rules: _rules, hosts: _hosts, tops: _tops, vectors: _vectors, health: _health, ...point } = live;
    setTail((old) => ({
      key,
      points: [...(old.key === key ? old.points.slice(1 - TAIL_POINTS) : []), point],
    }));
  }, [live, key]);

  const history = useQuery({
    queryKey: ["history", scope, zoom ?? range],
    queryFn: ({ signal }) => {
      // The span is left to the server, whose clock is the charts' own.
      const span = zoom ? { from: iso(zoom[0]), to: iso(zoom[1]) } : { last: `${seconds}s` };
      return unwrap(api.GET("/api/v1/history", { params: { query: { ...scope, ...span } }, signal }));
    },
    refetchInterval: zoom ? false : 15_000,
    structuralSharing: false,
    gcTime: 0,
  });

  const chart = useMemo(() => {
    if (!history.data) return undefined;
    const { items, step_seconds: stepSeconds } = history.data;
    const points = zoom || tail.key !== key ? items : joined(items, tail.points, stepSeconds);
    const latest = points.at(-1);
    const end = latest ? secondsOf(latest.time) : Date.now() / 1000;
    return { points, stepSeconds, span: zoom ?? ([end - seconds, end] as [number, number]) };
  }, [history.data, tail, key, zoom, seconds]);

  return { data: chart, error: history.error, refetch: history.refetch };
}
