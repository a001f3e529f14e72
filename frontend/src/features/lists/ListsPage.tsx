import { Text } from "@mantine/core";
import { IconList, IconPlus } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { useNavigate } from "@tanstack/react-router";
import { allPages, api, type Schemas } from "@/shared/api/client";
import { useCan } from "@/shared/api/session";
import { DataTable } from "@/shared/components/DataTable";
import { DialogButton } from "@/shared/components/DialogButton";
import { Empty } from "@/shared/components/Empty";
import { Loaded } from "@/shared/components/Loaded";
import { TextLink } from "@/shared/components/links";
import { Page } from "@/shared/components/Page";
import { Panel } from "@/shared/components/Panel";
import { RelativeTime } from "@/shared/components/Time";
import { formatCount } from "@/shared/format/numbers";
import { FeedAge } from "./FeedAge";
import { ListForm } from "./ListForm";
import { UsedBy } from "./UsedBy";

function Name({ list: { name, description } }: { list: Schemas["ListSummary"] }) {
  return (
    <>
      <TextLink to="/lists/$name" params={{ name }} fw={560}>
        @{name}
      </TextLink>
      <Text size="xs" c="dimmed" lineClamp={2}>
        {description}
      </Text>
    </>
  );
}

export function ListsPage() {
  const lists = useQuery({
    queryKey: ["lists"],
    queryFn: () => allPages((cursor) => api.GET("/api/v1/lists", { params: { query: { cursor } } })),
    refetchInterval: 10_000,
  });
  const navigate = useNavigate();
  const operator = useCan("operator");
  const create = operator && lists.data && (
    <DialogButton label="New list" title="New list" width="42rem" leftSection={<IconPlus size={16} />}>
      {(close) => (
        <ListForm
          taken={lists.data.map((list) => list.name)}
          onCancel={close}
          onSaved={(name) => navigate({ to: "/lists/$name", params: { name } })}
        />
      )}
    </DialogButton>
  );
  return (
    <Page title="Lists" description="Sets of addresses that rules name as @list." actions={create}>
      <Panel flush>
        <Loaded query={lists}>
          {(rows) => (
            <DataTable
              label="Lists"
              rows={rows}
              rowKey={(list) => list.name}
              empty={
                <Empty icon={IconList} title="No lists yet">
                  {operator
                    ? "“New list” takes pasted addresses, a file, or a blocklist's URL."
                    : "An operator can add one."}
                </Empty>
              }
              columns={[
                { title: "List", cell: (list) => <Name list={list} /> },
                { title: "Ranges", numeric: true, cell: (list) => formatCount(list.ipv4 + list.ipv6) },
                {
                  title: "Single entries",
                  numeric: true,
                  cell: (list) => formatCount(list.added + list.removed),
                },
                {
                  title: "Feed",
                  cell: ({ feed }) => (feed ? <FeedAge feed={feed} /> : <Text c="dimmed">none</Text>),
                },
                { title: "Used by", cell: (list) => <UsedBy policies={list.used_by} /> },
                { title: "Changed", cell: (list) => <RelativeTime value={list.changed_at} /> },
              ]}
            />
          )}
        </Loaded>
      </Panel>
    </Page>
  );
}
