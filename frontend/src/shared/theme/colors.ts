import type { MantineColorsTuple } from "@mantine/core";

const shades = (hexes: string) => hexes.split(" ").map((hex) => `#${hex}`) as unknown as MantineColorsTuple;

/** Each colour has one meaning on every page. Shade 7 is legible on white, and shade 4 on the dark page. */
export const meanings = {
  /** Links, the main button, and whatever is as it should be: applied, enforced, reporting. */
  brand: shades("eff6ff dbeafe bfdbfe 93c5fd 6cabfb 3b82f6 2563eb 1d4ed8 1e40af 1e3a8a"),
  received: shades("f8fafc e9eef5 d9e1eb cbd5e1 a3b1c6 7787a0 5b6b83 475569 334155 1e293b"),
  passed: shades("f0fdf4 dcfce7 bbf7d0 86efac 4ade80 22c55e 16a34a 137537 166534 14532d"),
  dropped: shades("fef2f2 fee2e2 fecaca fca5a5 f98080 ef4444 dc2626 b91c1c 991b1b 7f1d1d"),
  observed: shades("ecfeff cffafe a5f3fc 67e8f9 22d3ee 06b6d4 0891b2 0e6f8a 155e75 164e63"),
  cookie: shades("f5f3ff ede9fe ddd6fe c4b5fd b19afb 8b5cf6 7c3aed 6d28d9 5b21b6 4c1d95"),
  /** Silent, off, disabled or expired. */
  stale: shades("fafafa eeeef0 e4e4e7 d4d4d8 a8a8b0 85858e 6b6b74 5b5b64 4a4a52 3f3f46"),
  /** Needs a look. */
  warning: shades("fffbeb fef3c7 fde68a fcd34d fbbf24 f59e0b d97706 a84d08 92400e 78350f"),
  /** Failed, invalid or about to be destroyed. */
  fault: shades("fdf2f8 fce7f3 fbcfe8 f9a8d4 f783be ec4899 db2777 be185d 9d174d 831843"),
};

export type Meaning = keyof typeof meanings;

export const darkSurfaces = shades("dfe4ec bcc5d3 9ba7b9 7d899c 323b4a 28303d 1e2530 171c25 11151c 0b0e13");

/** A meaning's colour as a literal, for a canvas. In CSS it is `var(--mantine-color-MEANING-text)`. */
export function meaningColor(meaning: Meaning, scheme: "light" | "dark"): string {
  return meanings[meaning][scheme === "dark" ? 4 : 6];
}
