import { Text } from "@mantine/core";
import { IconShieldCheck } from "@tabler/icons-react";
import { api, unwrap } from "@/shared/api/client";
import { usePages } from "@/shared/api/pages";
import { POLL_MS } from "@/shared/api/queries";
import { DataTable } from "@/shared/components/DataTable";
import { Empty } from "@/shared/components/Empty";
import { Loaded } from "@/shared/components/Loaded";
import { ButtonLink, TextLink } from "@/shared/components/links";
import { NextPage } from "@/shared/components/NextPage";
import { Page } from "@/shared/components/Page";
import { Panel } from "@/shared/components/Panel";
import { formatBps, formatPps } from "@/shared/format/numbers";
import { formatTime } from "@/shared/format/time";
import type { Incident } from "@/shared/live/incidents";
import { attackLength, IncidentState } from "./IncidentState";

function Attack({ incident }: { incident: Incident }) {
  return (
    <>
      <TextLink to="/incidents/$id" params={{ id: String(incident.id) }} fw={560}>
        {incident.title}
      </TextLink>
      <Text size="xs" c="dimmed">
        {[`Incident ${incident.id}`, ...incident.targets.slice(0, 3)].join(" · ")}
      </Text>
    </>
  );
}

export function IncidentsPage() {
  const incidents = usePages(
    ["incidents"],
    (cursor) => unwrap(api.GET("/api/v1/incidents", { params: { query: { cursor, limit: 50 } } })),
    POLL_MS,
  );
  const thresholds = (
    <ButtonLink to="/settings" search={{ tab: "incidents" }} variant="default">
      Thresholds
    </ButtonLink>
  );
  return (
    <Page
      title="Incidents"
      description="One for each attack, however many hosts it hits."
      actions={thresholds}
    >
      <Panel flush>
        <Loaded query={incidents}>
          {(rows) => (
            <DataTable
              label="Incidents"
              rows={rows}
              rowKey={(incident) => incident.id}
              empty={
                <Empty icon={IconShieldCheck} title="No attack so far">
                  An incident opens by itself within seconds of a flood. To be woken for it, an admin adds a
                  channel under Settings, Notifications.
                </Empty>
              }
              columns={[
                { title: "Attack", cell: (incident) => <Attack incident={incident} /> },
                { title: "State", width: 150, cell: (incident) => <IncidentState incident={incident} /> },
                {
                  title: "Started",
                  width: 230,
                  cell: ({ started_at }) => <span className="figure">{formatTime(started_at)}</span>,
                },
                { title: "Lasted", numeric: true, width: 120, cell: attackLength },
                {
                  title: "Peak packets",
                  numeric: true,
                  width: 120,
                  cell: ({ peak_pps }) => formatPps(peak_pps),
                },
                {
                  title: "Peak bits",
                  numeric: true,
                  width: 120,
                  cell: ({ peak_bps }) => formatBps(peak_bps),
                },
              ]}
            />
          )}
        </Loaded>
        <NextPage query={incidents} />
      </Panel>
    </Page>
  );
}
