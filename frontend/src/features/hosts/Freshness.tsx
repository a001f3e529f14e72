import { Group, Text } from "@mantine/core";
import type { Schemas } from "@/shared/api/client";
import { StateBadge } from "@/shared/components/badges";
import { RelativeTime } from "@/shared/components/Time";

export function Freshness({ host }: { host: Schemas["HostSummary"] }) {
  return (
    <Group gap={6}>
      <StateBadge state={host.state} />
      {host.state === "stale" && host.seen_at && (
        <Text size="xs" c="dimmed">
          last heard <RelativeTime value={host.seen_at} />
        </Text>
      )}
    </Group>
  );
}
