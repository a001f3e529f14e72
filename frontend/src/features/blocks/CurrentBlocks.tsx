import { Box, Button, Divider, Group, Stack, Text } from "@mantine/core";
import { useMutation, useQuery } from "@tanstack/react-query";
import { api, unwrap } from "@/shared/api/client";
import { Failure } from "@/shared/components/Loaded";
import { RelativeTime } from "@/shared/components/Time";
import { useShortened } from "@/shared/components/useShortened";
import { formatLabels } from "@/shared/policy/labels";

export function CurrentBlocks() {
  const blocks = useQuery({ queryKey: ["blocks"], queryFn: () => unwrap(api.GET("/api/v1/blocks")) });
  const lift = useMutation({
    mutationFn: (address: string) =>
      unwrap(api.DELETE("/api/v1/blocks/{address}", { params: { path: { address } } })),
  });
  const [shown, more] = useShortened(blocks.data?.items.toReversed() ?? [], 5);
  if (!shown.length) return null;
  return (
    <Stack gap={6}>
      <Divider label="Blocked now" labelPosition="left" />
      <Failure error={lift.error} />
      {shown.map(({ address, policy, expires, hosts, reason }) => (
        <Group key={policy + address} justify="space-between" wrap="nowrap">
          <Box className="wrap">
            <Text>{address}</Text>
            <Text size="xs" c="dimmed">
              {expires ? (
                <>
                  Ends <RelativeTime value={expires} />
                </>
              ) : (
                "Until lifted"
              )}
              {[formatLabels(hosts), reason].map((note) => note && ` · ${note}`)}
            </Text>
          </Box>
          <Button
            size="xs"
            variant="default"
            flex="none"
            aria-label={`Unblock ${address}`}
            onClick={() => lift.mutate(address)}
          >
            Unblock
          </Button>
        </Group>
      ))}
      {more}
    </Stack>
  );
}
