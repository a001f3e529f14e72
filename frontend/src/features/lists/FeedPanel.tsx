import { Alert, Button, Stack, Text } from "@mantine/core";
import { useMutation, useQuery } from "@tanstack/react-query";
import { api, type Schemas, unwrap } from "@/shared/api/client";
import { named } from "@/shared/api/queries";
import { useCan } from "@/shared/api/session";
import { ConfirmButton } from "@/shared/components/ConfirmButton";
import { Failure, Loaded } from "@/shared/components/Loaded";
import { Panel } from "@/shared/components/Panel";
import { RelativeTime } from "@/shared/components/Time";
import { FeedAge } from "./FeedAge";
import { Reading } from "./Reading";

function HeldReply({ name, digest }: { name: string; digest: string }) {
  const held = useQuery({
    queryKey: ["held", name, digest],
    queryFn: () => unwrap(api.GET("/api/v1/lists/{name}/held", named(name))),
    staleTime: "static",
  });
  return <Loaded query={held}>{(reading) => <Reading reading={reading} />}</Loaded>;
}

export function FeedPanel({ name, feed }: { name: string; feed: Schemas["FeedView"] }) {
  const refresh = useMutation({
    mutationFn: () => unwrap(api.POST("/api/v1/lists/{name}/refresh", named(name))),
  });
  const digest = feed.held?.digest;
  const actions = useCan("operator") && (
    <>
      {digest && (
        <ConfirmButton
          size="xs"
          color="brand"
          title="Accept the held reply"
          consequence={<HeldReply name={name} digest={digest} />}
          action={() => unwrap(api.POST("/api/v1/lists/{name}/accept", { ...named(name), body: { digest } }))}
        >
          Accept
        </ConfirmButton>
      )}
      <Button size="xs" variant="default" loading={refresh.isPending} onClick={() => refresh.mutate()}>
        Refresh now
      </Button>
    </>
  );
  return (
    <Panel title="Feed" description={feed.url} actions={actions}>
      <Stack gap="xs">
        <FeedAge feed={feed} />
        <Text c="dimmed">
          Refreshed every {feed.every}; next <RelativeTime value={feed.due_at} />.
        </Text>
        {feed.error && (
          <Alert
            color={digest ? "warning" : "fault"}
            title="The last good copy stays in force"
            className="wrap"
          >
            {feed.error}
          </Alert>
        )}
        <Failure error={refresh.error} />
      </Stack>
    </Panel>
  );
}
