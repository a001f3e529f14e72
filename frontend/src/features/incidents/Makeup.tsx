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
  const isUnknown = incident.stopped_share === null;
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
            title: active && !isUnknown ? "Stopped now" : "Stopped at last",
            numeric: true,
            cell: (vector) => formatPercent(stoppedShare([vector])),
          },
        ]}
      />
    </Panel>
  );
}

type Host = Incident["hosts"][number];

const TROUBLES: Partial<Record<Host["standing"], string>> = {
  silent: "silent",
  off: "off",
  removed: "removed",
};

const urgencyOf = ({ standing, stopped_share }: Host) => (standing in TROUBLES ? -1 : (stopped_share ?? 2));

function stoppedOn({ standing, stopped_share }: Host) {
  if (standing in TROUBLES) return "Not known";
  return stopped_share === null ? "Calm now" : formatPercent(stopped_share);
}

export function AttackedHosts({ incident }: Pick<Props, "incident">) {
  const isOpen = !incident.ended_at;
  const worstFirst = incident.hosts.toSorted((a, b) => urgencyOf(a) - urgencyOf(b));
  const [hosts, more] = useShortened(isOpen ? worstFirst : incident.hosts, 5);
  return (
    <Panel
      title="Attacked hosts"
      description={isOpen && "A host's share is that of its least stopped vector."}
      flush
    >
      <DataTable
        label="Attacked hosts"
        rows={hosts}
        rowKey={(host) => host.id}
        columns={[
          {
            title: "Host",
            cell: ({ name, link_full, standing }) => (
              <>
                <TextLink to="/hosts/$name" params={{ name }}>
                  {name}
                </TextLink>{" "}
                {isOpen && standing in TROUBLES && <Badge color="fault">{TROUBLES[standing]}</Badge>}{" "}
                {link_full && <Badge color="warning">link full</Badge>}
              </>
            ),
          },
          { title: "Since", numeric: true, cell: (host) => formatTimeOfDay(host.first_at) },
          { title: "Peak", numeric: true, cell: (host) => formatPps(host.peak_pps) },
          isOpen && { title: "Stopped", numeric: true, cell: stoppedOn },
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
