import { Badge, Code, Stack, Text } from "@mantine/core";
import type { Schemas } from "@/shared/api/client";
import { Panel } from "@/shared/components/Panel";

const GRAVEST_FIRST = { critical: "fault", warning: "warning", info: "received" } as const;

/** The agent sets commands between backticks. */
const withCommands = (text: string) =>
  text
    .split(/(`[^`]+`)/)
    .map((part) => (part.startsWith("`") ? <Code key={part}>{part.slice(1, -1)}</Code> : part));

export function Doctor({ host }: { host: Schemas["HostDetail"] }) {
  const findings = Object.keys(GRAVEST_FIRST).flatMap((severity) =>
    host.advice.filter((advice) => advice.severity === severity),
  );
  return (
    <Panel title="Doctor" description="What would slow this host in an attack.">
      <Stack gap="sm">
        {findings.map(({ severity, problem, cure }) => (
          <div key={problem} className="wrap">
            <Badge color={GRAVEST_FIRST[severity]}>{severity}</Badge>
            <Text my={4}>{problem}</Text>
            <Text size="xs" c="dimmed" lh={1.6}>
              {withCommands(cure)}
            </Text>
          </div>
        ))}
        {!findings.length && (
          <Text c="dimmed">{host.agent_version ? "Nothing was found." : "It has not reported yet."}</Text>
        )}
      </Stack>
    </Panel>
  );
}
