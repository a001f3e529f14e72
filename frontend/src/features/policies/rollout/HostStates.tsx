import { Badge, Group } from "@mantine/core";
import { StateBadge } from "@/shared/components/badges";

export function HostStates({ counts }: { counts: Record<string, number> }) {
  const states = Object.entries(counts).sort();
  return (
    <Group gap={4}>
      {states.map(([state, count]) => (
        <StateBadge key={state} state={state} count={count} />
      ))}
      {!states.length && <Badge color="warning">reaches no host</Badge>}
    </Group>
  );
}
