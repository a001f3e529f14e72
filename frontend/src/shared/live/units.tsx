import { SegmentedControl } from "@mantine/core";
import { formatBps, formatPps } from "@/shared/format/numbers";

export type Unit = "pps" | "bps";

export const formatRate = (value: number | null | undefined, unit: Unit) =>
  unit === "pps" ? formatPps(value) : formatBps(value);

const UNITS = [
  { value: "pps", label: "Packets" },
  { value: "bps", label: "Bits" },
];

export function UnitSwitch({ unit, onChange }: { unit: Unit; onChange: (unit: Unit) => void }) {
  return (
    <SegmentedControl
      aria-label="Unit"
      data={UNITS}
      value={unit}
      onChange={(next) => onChange(next as Unit)}
    />
  );
}
