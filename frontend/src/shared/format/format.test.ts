import { expect, test } from "vitest";
import { formatPercent, formatPps } from "./numbers";
import { formatDuration, formatRelative, formatTime } from "./time";

test.each([
  [null, "–"],
  [0, "0 pps"],
  [0.001, "0.001 pps"],
  [12.34, "12.3 pps"],
  [999.4, "999 pps"],
  [999.6, "1.00 kpps"],
  [1_240_000, "1.24 Mpps"],
  [999_999, "1.00 Mpps"],
])("a rate of %s reads %s", (rate, text) => expect(formatPps(rate)).toBe(text));

test.each([
  [0, "0%"],
  [0.00001, "<0.1%"],
  [0.984, "98%"],
  [0.996, "99.6%"],
  [0.99999, ">99.9%"],
  [1, "100%"],
])("a share of %s reads %s", (share, text) => expect(formatPercent(share)).toBe(text));

test("times show their zone, and durations their two largest units", () => {
  expect(formatTime("2027-01-01T07:00:00+01:00")).toBe("1 Jan 2027, 06:00:00 UTC");
  expect([0, 59, 3600, 3929, 90_000].map((seconds) => formatDuration(seconds))).toEqual([
    "0 s",
    "59 s",
    "1 h",
    "1 h 5 min",
    "1 d 1 h",
  ]);
  expect([-3929_000, 500, 90_000].map((time) => formatRelative(time, 0))).toEqual([
    "1 h ago",
    "just now",
    "in 1 min 30 s",
  ]);
});
