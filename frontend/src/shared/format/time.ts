/** RFC 3339 text, or milliseconds since 1970. */
export type Instant = string | number | Date;

const clock = { hour: "2-digit", minute: "2-digit", second: "2-digit", timeZoneName: "short" } as const;
const timeOfDay = new Intl.DateTimeFormat("en-GB", clock);
const dateAndTime = new Intl.DateTimeFormat("en-GB", {
  day: "numeric",
  month: "short",
  year: "numeric",
  ...clock,
});

/** 25 Dec 2026, 03:04:05 UTC, in the browser's zone. */
export const formatTime = (instant: Instant) => dateAndTime.format(new Date(instant));
/** 03:04:05 UTC */
export const formatTimeOfDay = (instant: Instant) => timeOfDay.format(new Date(instant));

const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
] as const;

/** The largest unit, and with `parts` 2 the next one too: 1 h 5 min. */
export function formatDuration(seconds: number, parts: 1 | 2 = 2): string {
  const total = Math.max(0, Math.round(seconds));
  const largest = UNITS.findIndex(([, size]) => total >= size);
  if (largest < 0) return "0 s";
  let left = total;
  const words = UNITS.slice(largest, largest + parts).map(([unit, size]) => {
    const count = Math.floor(left / size);
    left -= count * size;
    return count ? `${count} ${unit}` : "";
  });
  return words.join(" ").trim();
}

/** "5 min ago" or "in 1 h 5 min". */
export function formatRelative(instant: Instant, now: number): string {
  const seconds = (new Date(instant).getTime() - now) / 1000;
  if (Math.abs(seconds) < 2) return "just now";
  return seconds < 0 ? `${formatDuration(-seconds, 1)} ago` : `in ${formatDuration(seconds)}`;
}
