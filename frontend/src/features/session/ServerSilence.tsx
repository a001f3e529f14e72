import { Alert } from "@mantine/core";
import { IconPlugConnectedX } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { formatTimeOfDay } from "@/shared/format/time";
import { sessionQuery } from "./api";

/** One banner for all the polls that fail while the server or its database is away. */
export function ServerSilence() {
  const { isError, dataUpdatedAt } = useQuery(sessionQuery);
  if (!isError) return null;
  return (
    <Alert color="warning" icon={<IconPlugConnectedX />} title="The server does not answer">
      This page is as it was at {formatTimeOfDay(dataUpdatedAt)}, and recovers by itself. Hosts go on
      filtering without the server.
    </Alert>
  );
}
