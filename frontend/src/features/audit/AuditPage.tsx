import { Code, Group, SimpleGrid, Text } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { IconHistory } from "@tabler/icons-react";
import { getRouteApi } from "@tanstack/react-router";
import { api, type Schemas, unwrap } from "@/shared/api/client";
import { usePages } from "@/shared/api/pages";
import { DataTable } from "@/shared/components/DataTable";
import { DialogButton } from "@/shared/components/DialogButton";
import { Empty } from "@/shared/components/Empty";
import { Loaded } from "@/shared/components/Loaded";
import { NextPage } from "@/shared/components/NextPage";
import { Page } from "@/shared/components/Page";
import { Panel } from "@/shared/components/Panel";
import { SearchInput } from "@/shared/components/SearchInput";
import { formatTime } from "@/shared/format/time";

type Entry = Schemas["AuditEntry"];

const route = getRouteApi("/audit");
const FILTERS = { actor: "User's name", action: "Action, such as policy", target: "Target's name" };

function Details({ entry }: { entry: Entry }) {
  const sides = Object.entries({ Before: entry.before, After: entry.after }).filter(([, value]) => value);
  if (!sides.length) return null;
  return (
    <DialogButton
      label="Details"
      title={`Details of ${entry.action} ${entry.target}`}
      width="48rem"
      size="compact-xs"
      variant="subtle"
    >
      {() => (
        <SimpleGrid cols={{ base: 1, sm: sides.length }}>
          {sides.map(([side, value]) => (
            <Panel key={side} title={side}>
              <Code block className="wrap">
                {JSON.stringify(value, null, 2)}
              </Code>
            </Panel>
          ))}
        </SimpleGrid>
      )}
    </DialogButton>
  );
}

function Actor({ entry }: { entry: Entry }) {
  return (
    <>
      {entry.actor}
      <Text size="xs" c="dimmed">
        {[entry.token && `token ${entry.token}`, entry.address].filter(Boolean).join(" · ")}
      </Text>
    </>
  );
}

export function AuditPage() {
  const search = route.useSearch();
  const navigate = route.useNavigate();
  const [filter] = useDebouncedValue(search, 250);
  const entries = usePages(["audit", filter], (cursor) =>
    unwrap(api.GET("/api/v1/audit", { params: { query: { ...filter, cursor, limit: 50 } } })),
  );
  return (
    <Page title="Audit log" description="Every change and sign-in, newest first.">
      <Panel flush>
        <Group p="sm" gap="xs">
          {Object.entries(FILTERS).map(([key, placeholder]) => (
            <SearchInput
              key={key}
              label={`Filter by ${key}`}
              placeholder={placeholder}
              value={search[key as keyof typeof FILTERS] ?? ""}
              onChange={(value) =>
                navigate({
                  to: "/audit",
                  search: { ...search, [key]: value.trim() || undefined },
                  replace: true,
                })
              }
            />
          ))}
        </Group>
        <Loaded query={entries}>
          {(rows) => (
            <DataTable
              label="Audit log"
              rows={rows}
              rowKey={(entry) => entry.id}
              empty={
                <Empty icon={IconHistory} title="Nothing matches">
                  Give a user's or a target's whole name, or the start of an action.
                </Empty>
              }
              columns={[
                {
                  title: "Time",
                  width: 220,
                  cell: (entry) => <span className="figure">{formatTime(entry.time)}</span>,
                },
                { title: "By", cell: (entry) => <Actor entry={entry} /> },
                { title: "Action", cell: (entry) => <Code className="figure">{entry.action}</Code> },
                { title: "Target", cell: (entry) => entry.target },
                { title: "Message", cell: (entry) => entry.message },
                { title: "Details", untitled: true, width: 1, cell: (entry) => <Details entry={entry} /> },
              ]}
            />
          )}
        </Loaded>
        <NextPage query={entries} />
      </Panel>
    </Page>
  );
}
