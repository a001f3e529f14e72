import { Badge, Text } from "@mantine/core";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { api, unwrap } from "@/shared/api/client";
import { DataTable } from "@/shared/components/DataTable";
import { TextLink } from "@/shared/components/links";
import { Panel } from "@/shared/components/Panel";
import { useShortened } from "@/shared/components/useShortened";
import { formatPercent, formatPps } from "@/shared/format/numbers";
import { formatTimeOfDay } from "@/shared/format/time";
import { stoppedShare } from "@/shared/live/incidents";
import { TopGrid, TopsLegend } from "@/shared/live/TopList";
import { formatRate, type Unit } from "@/shared/live/units";
import { FilterBar } from "@/shared/preview/FilterBar";
import type { Incident } from "./api";

interface Props {
  incident: Incident;
  unit: Unit;
}

export function Vectors({ incident, unit }: Props) {
  const active = incident.state === "attack" || incident.state === "mitigated";
  const aimed = incident.targets.length
    ? `Aimed at ${incident.targets.join(", ")}`
    : "Spread over many addresses";
  return (
    <Panel title="Vectors" description={aimed} flush>
      <DataTable
        label="Vectors"
        rows={incident.vectors}
        rowKey={(vector) => vector.name}
        columns={[
          { title: "Vector", cell: (vector) => vector.title },
          { title: "Peak", numeric: true, cell: (vector) => formatRate(vector[`peak_${unit}`], unit) },
          {
            title: active ? "Stopped now" : "Stopped at last",
            numeric: true,
            cell: (vector) => formatPercent(stoppedShare([vector])),
          },
        ]}
      />
    </Panel>
  );
}

export function AttackedHosts({ incident }: Pick<Props, "incident">) {
  const [hosts, more] = useShortened(incident.hosts, 5);
  return (
    <Panel title="Attacked hosts" flush>
      <DataTable
        label="Attacked hosts"
        rows={hosts}
        rowKey={(host) => host.id}
        columns={[
          {
            title: "Host",
            cell: ({ name, link_full }) => (
              <>
                <TextLink to="/hosts/$name" params={{ name }}>
                  {name}
                </TextLink>{" "}
                {link_full && <Badge color="warning">link full</Badge>}
              </>
            ),
          },
          { title: "Since", numeric: true, cell: (host) => formatTimeOfDay(host.first_at) },
          { title: "Peak", numeric: true, cell: (host) => formatPps(host.peak_pps) },
        ]}
      />
      {more}
    </Panel>
  );
}

export function AttackTops({ incident: { id, sampled_at, ended_at }, unit }: Props) {
  const [where, setWhere] = useState<string[]>([]);
  const query = useQuery({
    queryKey: ["incident", id, "tops", sampled_at, where],
    queryFn: () =>
      unwrap(api.GET("/api/v1/incidents/{id}/tops", { params: { path: { id }, query: { where } } })),
    placeholderData: keepPreviousData,
  });
  return (
    <Panel
      title="The attack's packets"
      description="Estimates, from the moments at which hosts were sampled."
      actions={<TopsLegend />}
    >
      {!sampled_at && ended_at ? (
        <Text c="dimmed">No host sent samples.</Text>
      ) : (
        <>
          <FilterBar where={where} onChange={setWhere} query={query} unit={unit} target={{ incident: id }} />
          <TopGrid tops={query.data?.tops} unit={unit} rows={5} where={where} onChange={setWhere} />
        </>
      )}
    </Panel>
  );
}
