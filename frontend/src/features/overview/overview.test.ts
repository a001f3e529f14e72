import { expect, test } from "vitest";
import type { Point } from "@/shared/charts/series";
import { joined } from "./useTraffic";
import { readView, selectorOf, writeView } from "./view";

const point = (second: number, passed_pps: number) =>
  ({ time: new Date(second * 1000).toISOString(), passed_pps }) as Point;
const drawn = (points: Point[]) =>
  points.map(({ time, passed_pps }) => [Date.parse(time) / 1000, passed_pps]);

test("live points follow the stored ones, and a break in the stream is a gap", () => {
  const points = joined([point(1, 10), point(2, 20)], [point(2, 99), point(3, 30), point(20, 40)], 1);
  expect(drawn(points)).toEqual([
    [1, 10],
    [2, 20],
    [3, 30],
    [19, null],
    [20, 40],
  ]);
});

test("a live second is not drawn beside the peaks of minutes", () => {
  expect(drawn(joined([point(60, 500)], [point(121, 1)], 60))).toEqual([[60, 500]]);
});

test("a view survives its URL", () => {
  const search = {
    host: "web1",
    label: ["role=web", "site=New York"],
    range: "24h",
    from: "2027-01-01T03:00:00Z",
    to: "2027-01-01T03:05:00Z",
    unit: "bps",
    by: "layer",
    where: "protocol=udp src_port=123",
  };
  expect(writeView(readView(search))).toEqual(search);
});

test("a mangled URL gives the defaults", () => {
  expect(writeView(readView({ range: "constructor", unit: 7, from: "soon", to: {} }))).toEqual({});
});

test("a scope becomes a policy's hosts", () => {
  const { scope } = readView({ host: 101, label: "query=a=b" });
  expect(selectorOf(scope)).toEqual({ query: "a=b", "floodwall/host": "101" });
});
