import { Badge, Group, Text } from "@mantine/core";
import type { Schemas } from "@/shared/api/client";
import { RelativeTime } from "@/shared/components/Time";

export function FeedAge({ feed }: { feed: Schemas["FeedView"] }) {
  return (
    <Group gap={6}>
      <Text span inherit>
        good as of <RelativeTime value={feed.good_at} />
      </Text>
      {feed.held ? (
        <Badge color="warning">a reply awaits review</Badge>
      ) : (
        feed.error && <Badge color="fault">refresh failed</Badge>
      )}
    </Group>
  );
}
