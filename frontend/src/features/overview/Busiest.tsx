import { Anchor, Center, Table, Text } from "@mantine/core";
import type { ReactNode } from "react";
import { layerName } from "@/shared/components/badges";
import { TextLink } from "@/shared/components/links";
import { Panel } from "@/shared/components/Panel";
import { UNKNOWN } from "@/shared/format/numbers";
import { formatRate, type Unit } from "@/shared/live/units";
import type { LiveEvent } from "@/shared/live/useLive";
import classes from "./Busiest.module.css";

interface Props {
  live: LiveEvent | undefined;
  unit: Unit;
}

const MOST_RULES = 20;
const WIDE_ONLY = { visibleFrom: "sm" } as const;

interface RowsProps {
  title: string;
  head: ReactNode;
  empty: string;
  children: ReactNode[] | undefined;
}

function Rows({ title, head, empty, children }: RowsProps) {
  return (
    <Panel title={title} flush>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard must be able to scroll it */}
      <div className={classes.rows} tabIndex={0}>
        {children?.length ? (
          <Table aria-label={title} verticalSpacing={5} stickyHeader>
            <Table.Thead>
              <Table.Tr>{head}</Table.Tr>
            </Table.Thead>
            <Table.Tbody>{children}</Table.Tbody>
          </Table>
        ) : (
          <Center c="dimmed" ta="center" px="md" h="80%">
            {empty}
          </Center>
        )}
      </div>
    </Panel>
  );
}

export function BusiestRules({ live, unit }: Props) {
  const rules = live?.rules
    .toSorted((a, b) => b[`matched_${unit}`] - a[`matched_${unit}`])
    .slice(0, MOST_RULES);
  const head = (
    <>
      <Table.Th>Rule</Table.Th>
      <Table.Th w="9.5rem" {...WIDE_ONLY}>
        Layer
      </Table.Th>
      <Table.Th className={classes.number} {...WIDE_ONLY}>
        Matched
      </Table.Th>
      <Table.Th w="11.25rem" ta="right">
        Effect
      </Table.Th>
    </>
  );
  const empty = live?.hosts_reporting
    ? "No rule matches any packet now."
    : "Rules show here while hosts report.";
  return (
    <Rows title="Busiest rules" head={head} empty={empty}>
      {rules?.map((rule) => {
        const [words, color, rate] =
          (
            [
              ["dropped", "dropped", rule[`dropped_${unit}`]],
              ["cookies", "cookie", rule[`answered_${unit}`]],
              ["would drop", "observed", rule[`would_drop_${unit}`]],
            ] as const
          ).find((effect) => effect[2]) ?? [];
        return (
          <Table.Tr key={`${rule.policy}/${rule.name}`}>
            <Table.Td title={`${rule.policy}/${rule.name}`}>
              <TextLink to="/policies/$name" params={{ name: rule.policy }}>
                {rule.name}
              </TextLink>{" "}
              <Text span size="xs" c="dimmed">
                {rule.policy}
              </Text>
            </Table.Td>
            <Table.Td fz="xs" {...WIDE_ONLY}>
              {rule.layers.map(layerName).join(", ")}
            </Table.Td>
            <Table.Td className={classes.number} {...WIDE_ONLY}>
              {formatRate(rule[`matched_${unit}`], unit)}
            </Table.Td>
            <Table.Td ta="right" pl={0} c={color ?? "dimmed"} className="figure">
              {words ? `${formatRate(rate, unit)} ${words}` : UNKNOWN}
            </Table.Td>
          </Table.Tr>
        );
      })}
    </Rows>
  );
}

export function BusiestHosts({ live, unit, onPick }: Props & { onPick: (host: string) => void }) {
  const head = (
    <>
      <Table.Th>Host</Table.Th>
      <Table.Th className={classes.number}>Received</Table.Th>
      <Table.Th className={classes.number}>Passed</Table.Th>
    </>
  );
  return (
    <Rows title="Busiest hosts" head={head} empty="Hosts show here while they report.">
      {live?.hosts.map((host) => (
        <Table.Tr key={host.name}>
          <Table.Td title={host.name}>
            <Anchor component="button" onClick={() => onPick(host.name)}>
              {host.name}
            </Anchor>
          </Table.Td>
          <Table.Td className={classes.number}>{formatRate(host[`received_${unit}`], unit)}</Table.Td>
          <Table.Td className={classes.number}>{formatRate(host[`passed_${unit}`], unit)}</Table.Td>
        </Table.Tr>
      ))}
    </Rows>
  );
}
