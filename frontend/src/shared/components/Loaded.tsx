import { Alert, Button, Center, Group, Loader, Text } from "@mantine/core";
import { IconAlertCircle } from "@tabler/icons-react";
import type { UseQueryResult } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { hasStatus } from "@/shared/api/client";

/** Why something failed. It shows nothing when there is no error. */
export function Failure({ error, retry }: { error: Error | null; retry?: () => void }) {
  if (!error) return null;
  return (
    <Alert color="fault" icon={<IconAlertCircle />}>
      <Group justify="space-between" gap="xs">
        <Text className="wrap">{error.message}</Text>
        {retry && (
          <Button size="compact-sm" variant="default" onClick={retry}>
            Try again
          </Button>
        )}
      </Group>
    </Alert>
  );
}

export function Loading({ height = 160 }: { height?: number }) {
  return (
    <Center h={height} role="status" aria-label="Loading">
      <Loader size="sm" />
    </Center>
  );
}

interface Props<Data> {
  query: Pick<UseQueryResult<Data>, "data" | "error"> & { refetch: () => unknown };
  height?: number;
  children: (data: Data) => ReactNode;
}

/** A query's data. While the server is away the data stays, and the app's banner says that it is old. */
export function Loaded<Data>({ query, height, children }: Props<Data>) {
  if (query.data !== undefined && !hasStatus(query.error, 404)) return children(query.data);
  if (query.error) return <Failure error={query.error} retry={() => query.refetch()} />;
  return <Loading height={height} />;
}
