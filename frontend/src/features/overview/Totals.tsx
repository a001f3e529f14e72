import { Paper, SimpleGrid, Text } from "@mantine/core";
import { formatPercent } from "@/shared/format/numbers";
import { formatRate, type Unit } from "@/shared/live/units";
import type { LiveEvent } from "@/shared/live/useLive";

const TOTALS = [
  { name: "received", label: "Received", color: "received" },
  { name: "passed", label: "Passed", color: "passed" },
  { name: "dropped", label: "Dropped", color: "dropped" },
  { name: "answered", label: "SYN cookies sent", color: "cookie" },
] as const;

export function Totals({ live, unit }: { live: LiveEvent | undefined; unit: Unit }) {
  const received = live?.[`received_${unit}`];
  const other = unit === "pps" ? "bps" : "pps";
  return (
    <SimpleGrid cols={{ base: 2, sm: 4 }} spacing="sm">
      {TOTALS.map(({ name, label, color }) => {
        const rate = live?.[`${name}_${unit}`];
        const share =
          name !== "received" && received && rate != null ? Math.min(rate / received, 1) : undefined;
        return (
          <Paper key={name} role="group" aria-label={label} withBorder radius="lg" px="md" py="xs">
            <Text size="xs" fw={620} c={color}>
              {label}
            </Text>
            <Text fz="1.375rem" lh={1.3} fw={620} className="figure">
              {formatRate(rate, unit)}
            </Text>
            <Text size="xs" c="dimmed" className="figure">
              {rate == null ? "not reported" : formatRate(live?.[`${name}_${other}`], other)}
              {share !== undefined && ` · ${formatPercent(share)}`}
            </Text>
          </Paper>
        );
      })}
    </SimpleGrid>
  );
}
