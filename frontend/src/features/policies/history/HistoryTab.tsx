import { Accordion, Badge, Group, Text } from "@mantine/core";
import { useState } from "react";
import { api, unwrap } from "@/shared/api/client";
import { usePages } from "@/shared/api/pages";
import { Loaded } from "@/shared/components/Loaded";
import { NextPage } from "@/shared/components/NextPage";
import { Panel } from "@/shared/components/Panel";
import { plural } from "@/shared/format/numbers";
import { formatTime } from "@/shared/format/time";
import type { Summary } from "../api";
import { RollBack } from "../rollout/RollBack";
import { RevisionChanges } from "./RevisionChanges";

export function HistoryTab({ name, summary }: { name: string; summary: Summary | undefined }) {
  const revisions = usePages(["history", name, summary?.etag], (cursor) =>
    unwrap(
      api.GET("/api/v1/policies/{name}/revisions", {
        params: { path: { name }, query: { cursor, limit: 25 } },
      }),
    ),
  );
  const [opened, setOpened] = useState<string | null>(String(summary?.revision));
  return (
    <Panel flush title="History" description="Open a revision to see what it changed.">
      <Loaded query={revisions}>
        {(rows) => (
          <Accordion value={opened} onChange={setOpened} chevronPosition="left" transitionDuration={0}>
            {rows.map(({ revision, author, message, created_at, rule_count }) => (
              <Accordion.Item
                key={revision}
                value={String(revision)}
                style={{ border: 0, borderTop: "1px solid var(--line)" }}
              >
                <Group wrap="nowrap" pr="md" gap="xs">
                  <Accordion.Control className="wrap">
                    <Text component="div">
                      <b>Revision {revision}</b> {message}
                    </Text>
                    <Text component="div" size="xs" c="dimmed">
                      {author} · {formatTime(created_at)} · {plural(rule_count, "rule")}
                    </Text>
                  </Accordion.Control>
                  {revision === summary?.revision ? (
                    <Badge>current</Badge>
                  ) : (
                    <RollBack summary={summary ?? { name }} to={revision} verb="Restore" />
                  )}
                </Group>
                <Accordion.Panel>
                  {opened === String(revision) && (
                    <RevisionChanges name={name} from={revision - 1} to={revision} />
                  )}
                </Accordion.Panel>
              </Accordion.Item>
            ))}
          </Accordion>
        )}
      </Loaded>
      <NextPage query={revisions} />
    </Panel>
  );
}
