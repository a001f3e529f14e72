import { Alert, Code, Stack, Text } from "@mantine/core";
import { IconAlertTriangle } from "@tabler/icons-react";
import type { Schemas } from "@/shared/api/client";
import { formatCount, plural } from "@/shared/format/numbers";

function ListWarnings({ warnings }: { warnings: string[] }) {
  if (!warnings.length) return null;
  return (
    <Alert color="warning" icon={<IconAlertTriangle />} className="wrap">
      {warnings.map((warning) => (
        <Text key={warning}>{warning}</Text>
      ))}
    </Alert>
  );
}

/** What the server read from a text, a file or a feed. */
export function Reading({ reading }: { reading: Schemas["ListReading"] }) {
  const { entries_read, ipv4, ipv6, sample, warnings } = reading;
  const unseen = ipv4 + ipv6 - sample.length;
  return (
    <Stack gap="xs" role="group" aria-label="What was read">
      <Text>
        <b>{plural(entries_read, "entry", "entries")}</b> read, which merge into {formatCount(ipv4)} IPv4 and{" "}
        {plural(ipv6, "IPv6 range")}.
      </Text>
      <ListWarnings warnings={warnings} />
      {sample.length > 0 && (
        <Code block className="wrap" style={{ columns: "14rem" }}>
          {[...sample, ...(unseen > 0 ? [`… and ${formatCount(unseen)} more`] : [])].join("\n")}
        </Code>
      )}
    </Stack>
  );
}
