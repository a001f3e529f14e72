const PREFIXES = ["", "k", "M", "G", "T", "P"];
const whole = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

/** What stands for a value that nobody reported. It is never shown as zero. */
export const UNKNOWN = "–";

type Measured = number | null | undefined;

/** Three significant digits and an SI prefix: 1.24 Mpps. */
export function formatSi(value: Measured, unit = ""): string {
  if (typeof value !== "number") return UNKNOWN;
  let scaled = value;
  let step = 0;
  while (Math.abs(scaled) >= 999.5 && step < PREFIXES.length - 1) {
    scaled /= 1000;
    step += 1;
  }
  const digits = step ? scaled.toPrecision(3) : String(Number(scaled.toPrecision(3)));
  return `${digits} ${PREFIXES[step]}${unit}`.trimEnd();
}

export const formatPps = (value: Measured) => formatSi(value, "pps");
export const formatBps = (value: Measured) => formatSi(value, "bit/s");
export const formatCount = (value: Measured) => (value == null ? UNKNOWN : whole.format(value));

/** A share from 0 to 1. Rounding never turns some into none, or most into all. */
export function formatPercent(share: Measured): string {
  if (share == null) return UNKNOWN;
  if (share > 0 && share < 0.001) return "<0.1%";
  if (share < 1 && share > 0.999) return ">99.9%";
  const percent = share * 100;
  return `${Number(percent.toFixed(percent < 10 || percent > 99 ? 1 : 0))}%`;
}

export function plural(count: number, one: string, many = `${one}s`): string {
  return `${formatCount(count)} ${count === 1 ? one : many}`;
}
