import { Button, Group, Text } from "@mantine/core";
import { IconX } from "@tabler/icons-react";
import type { UseQueryResult } from "@tanstack/react-query";
import type { Schemas } from "@/shared/api/client";
import { useCan } from "@/shared/api/session";
import { formatCount, formatPercent, plural } from "@/shared/format/numbers";
import { DIMENSIONS } from "@/shared/live/TopList";
import { formatRate, type Unit } from "@/shared/live/units";
import type { Match } from "@/shared/policy/document";
import type { Target } from "./api";
import { QuickRule } from "./QuickRule";

type Tops = Schemas["SampledTops"];

function describePair(pair: string) {
  const [dimension = "", value] = pair.split("=");
  return `${DIMENSIONS[dimension as keyof typeof DIMENSIONS] ?? dimension} ${value}`;
}

/** A rule replaces its namesake, so different filters must give different names. */
function ruleName(where: string[]) {
  const name = `drop-${where.toSorted().join("-")}`.replace(/[^a-z0-9._-]/g, "-");
  const digest = [...name].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) >>> 0, 0);
  return name.length <= 63 ? name : `${name.slice(0, 55)}-${digest.toString(36)}`;
}

function describeShare(tops: Tops, unit: Unit) {
  const { share, hosts_sampled, hosts_selected } = tops;
  if (share === null) return "No host sent samples.";
  const rates = `${formatRate(tops[`passed_${unit}`], unit)} passed, ${formatRate(tops[`stopped_${unit}`], unit)} stopped`;
  const hosts =
    hosts_sampled < hosts_selected
      ? `, on the busiest ${formatCount(hosts_sampled)} of ${plural(hosts_selected, "host")}`
      : "";
  return `${formatPercent(share)} of packets: ${rates}${hosts}`;
}

interface Props {
  where: string[];
  onChange: (where: string[]) => void;
  /** The top lists of the packets that have all those values. */
  query: UseQueryResult<Tops>;
  unit: Unit;
  target: Target;
}

/** The values chosen from the top lists, and the way from them to a rule. */
export function FilterBar({ where, onChange, query, unit, target }: Props) {
  const operator = useCan("operator");
  const tops = query.isPlaceholderData ? undefined : query.data;
  if (!where.length) {
    return (
      <Text c="dimmed" size="xs" mih={30} pt={6} mb="xs" className="no-print">
        Click a value to see only those packets{operator && ", and to make a rule of them"}.
      </Text>
    );
  }
  return (
    <Group gap="xs" mih={30} mb="xs" role="group" aria-label="Filter">
      {where.map((pair) => (
        <Button
          key={pair}
          size="xs"
          variant="light"
          maw="100%"
          aria-label={`Remove ${describePair(pair)}`}
          rightSection={<IconX size={14} />}
          onClick={() => onChange(where.filter((other) => other !== pair))}
        >
          {describePair(pair)}
        </Button>
      ))}
      {operator && (
        <QuickRule
          label="Make a rule"
          size="xs"
          disabled={!tops}
          target={target}
          rules={[{ name: ruleName(where), match: tops?.match as Match, action: "drop" }]}
        />
      )}
      <Text size="xs" c={query.error ? "fault" : "dimmed"} className="wrap">
        {query.error?.message ?? (tops ? describeShare(tops, unit) : "Sampling…")}
      </Text>
    </Group>
  );
}
