import { Group, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { api, type Schemas, unwrap } from "@/shared/api/client";
import { named, POLL_MS } from "@/shared/api/queries";
import { useCan } from "@/shared/api/session";
import { StateBadge } from "@/shared/components/badges";
import { ConfirmButton } from "@/shared/components/ConfirmButton";
import { DataTable } from "@/shared/components/DataTable";
import { TextLink } from "@/shared/components/links";
import { Panel } from "@/shared/components/Panel";
import { RelativeTime } from "@/shared/components/Time";
import { useShortened } from "@/shared/components/useShortened";
import { useLive } from "@/shared/live/useLive";
import type { Rule } from "@/shared/policy/document";
import { RuleRate, type RuleRates } from "@/shared/policy/RuleRate";
import { RuleSentence } from "@/shared/policy/RuleSentence";
import type { Incident } from "./api";

type Policy = Schemas["IncidentPolicy"];

const removeRule = (name: string, rule: string) =>
  unwrap(api.DELETE("/api/v1/policies/{name}/rules/{rule}", { params: { path: { name, rule } } }));

/** What the hosts have read back from their kernels, which the saved document alone does not tell. */
function Placements({ policy, rule }: { policy: Policy; rule: string }) {
  const { data, isError } = useQuery({
    queryKey: ["placements", policy.name, policy.revision],
    queryFn: () => unwrap(api.GET("/api/v1/policies/{name}/placements", named(policy.name))),
    refetchInterval: POLL_MS / 2,
    gcTime: 0,
  });
  const byState = Map.groupBy((!isError && data?.rules[rule]) || [], ({ state }) => state);
  if (!byState.size) return <Text c="dimmed">No host yet</Text>;
  return (
    <Group gap={4}>
      {[...byState].map(([state, places]) => (
        <span key={state} title={places.map(({ reason }) => reason).join("\n")}>
          <StateBadge state={state} count={places.reduce((sum, { hosts }) => sum + hosts, 0)} />
        </span>
      ))}
    </Group>
  );
}

function LiveRules({ policy }: { policy: Policy }) {
  const live = useLive({ policy: policy.name });
  const rateOf = ({ name }: Rule) =>
    live?.hosts_reporting ? (live.rules.find((rate) => rate.name === name) ?? {}) : undefined;
  return <Rules policy={policy} rateOf={rateOf} />;
}

function Rules({ policy, rateOf }: { policy: Policy; rateOf?: (rule: Rule) => RuleRates | undefined }) {
  const { name, exists } = policy;
  const removable = useCan("operator") && exists;
  const remove = (rule: Rule) => (
    <ConfirmButton
      size="compact-xs"
      className="no-print"
      title={`Remove ${rule.name}`}
      consequence="Its packets pass again at once."
      action={() => removeRule(name, rule.name)}
    >
      Remove
    </ConfirmButton>
  );
  const described = (rule: Rule) => (
    <>
      <RuleSentence rule={rule} idle={!exists} />
      <Text size="xs" c="dimmed">
        {rule.name}
        {exists && rule.expires && (
          <>
            , expiry <RelativeTime value={rule.expires} />
          </>
        )}
      </Text>
    </>
  );
  return (
    <>
      <Text size="xs" c="dimmed" px="md" pt={4} className="wrap">
        {exists ? (
          <TextLink to="/policies/$name" params={{ name }} size="xs">
            {name}
          </TextLink>
        ) : (
          `${name}, since expired or deleted`
        )}
        {policy.hosts["floodwall/host"] && ` on ${policy.hosts["floodwall/host"]}`}
      </Text>
      <DataTable
        label={`Rules of ${name}`}
        rows={policy.rules as unknown as Rule[]}
        rowKey={(rule) => rule.name}
        columns={[
          { title: "Rule", cell: described },
          exists && {
            title: "Hosts",
            width: 120,
            cell: (rule) => <Placements policy={policy} rule={rule.name} />,
          },
          rateOf !== undefined && {
            title: "Matched",
            numeric: true,
            width: 150,
            cell: (rule) => <RuleRate rate={rateOf(rule)} />,
          },
          removable && { title: "Remove", untitled: true, width: 1, cell: remove },
        ]}
      />
    </>
  );
}

/** Each live rate takes one of the browser's few connections. */
const MOST_LIVE = 3;

export function IncidentRules({ incident }: { incident: Incident }) {
  const [policies, more] = useShortened(
    incident.policies.filter(({ rules }) => rules.length),
    MOST_LIVE,
  );
  if (!policies.length) return null;
  return (
    <Panel
      title="Rules for this incident"
      description="Each one's expiry moves on for as long as it stops packets."
      flush
    >
      {policies.map((policy, index) =>
        policy.exists && index < MOST_LIVE ? (
          <LiveRules key={policy.name} policy={policy} />
        ) : (
          <Rules key={policy.name} policy={policy} />
        ),
      )}
      {more}
    </Panel>
  );
}
