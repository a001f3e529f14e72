import { Progress, Text } from "@mantine/core";
import { IconServerOff } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import type { Schemas } from "@/shared/api/client";
import { StateBadge } from "@/shared/components/badges";
import { DataTable } from "@/shared/components/DataTable";
import { Empty } from "@/shared/components/Empty";
import { Loaded } from "@/shared/components/Loaded";
import { TextLink } from "@/shared/components/links";
import { Panel } from "@/shared/components/Panel";
import { RelativeTime } from "@/shared/components/Time";
import { useShortened } from "@/shared/components/useShortened";
import { formatCount, plural } from "@/shared/format/numbers";
import { type Summary, statusQuery } from "../api";
import { RollBack } from "./RollBack";

type Host = Schemas["HostProgress"];

const WORST_FIRST: Host["state"][] = ["failed", "rolled_back", "offline", "off", "pending", "applied"];

function Cause({ host }: { host: Host }) {
  if (host.error) return <Text c="fault">{host.error}</Text>;
  if (host.state === "off") return "Filtering was switched off on the host.";
  if (host.state === "rolled_back") return "The change was not confirmed in time.";
  if (host.state !== "offline") return null;
  return (
    <>
      {host.seen_at ? (
        <>
          Last heard <RelativeTime value={host.seen_at} />.
        </>
      ) : (
        "Never connected."
      )}{" "}
      It gets this revision when it connects.
    </>
  );
}

function Hosts({ summary, status }: { summary: Summary; status: Schemas["PolicyStatus"] }) {
  const { hosts, revision } = status;
  const rank = (host: Host) => WORST_FIRST.indexOf(host.state);
  const [shown, more] = useShortened(
    hosts.toSorted((one, other) => rank(one) - rank(other)),
    25,
  );
  const applied = hosts.filter(
    (host) => host.revision === revision && ["applied", "rolled_back"].includes(host.state),
  ).length;
  return (
    <Panel
      flush
      title={`Revision ${revision} is in force on ${formatCount(applied)} of ${plural(hosts.length, "host")}`}
      description="As read back from each host's kernel."
      actions={
        revision > 1 &&
        !status.confirm_by &&
        !status.undone_revision && <RollBack summary={summary} to={revision - 1} />
      }
    >
      <Progress
        mx="md"
        mb="xs"
        size="sm"
        aria-label="Hosts that hold it"
        value={(100 * applied) / (hosts.length || 1)}
      />
      <DataTable
        label="Progress by host"
        rows={shown}
        rowKey={(host) => host.name}
        empty={
          <Empty icon={IconServerOff} title="It reaches no host">
            Add a host, or give one the labels that this policy selects.
          </Empty>
        }
        columns={[
          {
            title: "Host",
            width: "22%",
            cell: ({ name }) => (
              <TextLink to="/hosts/$name" params={{ name }}>
                {name}
              </TextLink>
            ),
          },
          { title: "State", width: 110, cell: (host) => <StateBadge state={host.state} /> },
          {
            title: "Holds",
            width: 120,
            cell: (host) => (host.revision ? `revision ${host.revision}` : "nothing"),
          },
          { title: "Cause", untitled: true, cell: (host) => <Cause host={host} /> },
        ]}
      />
      {more}
    </Panel>
  );
}

/** How far the current revision has got, host by host. */
export function Rollout({ summary }: { summary: Summary }) {
  const status = useQuery(statusQuery(summary.name));
  return <Loaded query={status}>{(data) => <Hosts summary={summary} status={data} />}</Loaded>;
}
