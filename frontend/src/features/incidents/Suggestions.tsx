import { Checkbox, Divider, Group, Stack, Text } from "@mantine/core";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { api, type Schemas, unwrap } from "@/shared/api/client";
import { Loaded } from "@/shared/components/Loaded";
import { Panel } from "@/shared/components/Panel";
import { plural } from "@/shared/format/numbers";
import type { Rule } from "@/shared/policy/document";
import { formatLabels } from "@/shared/policy/labels";
import { RuleSentence } from "@/shared/policy/RuleSentence";
import { ApplyButtons } from "@/shared/preview/ApplyButtons";
import { rulesPreviewQuery } from "@/shared/preview/api";
import { Effects } from "@/shared/preview/Effects";
import { QuickRule } from "@/shared/preview/QuickRule";
import { byId, type Incident } from "./api";

type Suggested = Schemas["Suggestions"];

const BLANK: Rule = { name: "my-rule", match: { protocol: "udp", dst_port: 9 }, action: "drop" };

const asRule = (document: unknown) => document as Rule;

function reachOf({ hosts, hosts_reached }: Suggested, { host_count }: Incident) {
  const where = hosts?.["floodwall/host"] ?? (formatLabels(hosts ?? {}) || "the whole fleet");
  const wider = hosts_reached > host_count ? `, of which ${host_count} under attack` : "";
  return `They go to ${plural(hosts_reached, "host")} (${where})${wider}, and expire once idle.`;
}

function Choice({ incident, suggested, rules }: { incident: Incident; suggested: Suggested; rules: Rule[] }) {
  const [left, setLeft] = useState<string[]>([]);
  const chosen = rules.filter(({ name }) => !left.includes(name));
  const target = { incident: incident.id };
  const all = chosen.length === suggested.rules.length;
  const preview = useQuery({
    ...rulesPreviewQuery(chosen, target),
    enabled: !all,
    select: ({ effects }) => effects,
  });
  return (
    <Stack gap="sm">
      {rules.map((rule) => (
        <Checkbox
          key={rule.name}
          label={<RuleSentence rule={rule} />}
          description={rule.description}
          checked={!left.includes(rule.name)}
          onChange={({ currentTarget }) =>
            setLeft(currentTarget.checked ? left.filter((name) => name !== rule.name) : [...left, rule.name])
          }
        />
      ))}
      <Divider color="var(--line)" />
      <Loaded query={all ? { ...preview, data: suggested.effects } : preview} height={72}>
        {(effects) => <Effects effects={effects} />}
      </Loaded>
      <Group justify="space-between" gap="xs">
        <Text size="xs" c="dimmed" flex="1 1 12rem" className="wrap">
          {reachOf(suggested, incident)}
        </Text>
        <ApplyButtons target={target} rules={chosen} />
      </Group>
    </Stack>
  );
}

function isEnforced({ policies, id }: Incident, name: string) {
  const policy = policies.find((found) => found.name === `floodwall-incident-${id}` && found.exists);
  return policy?.rules.map(asRule).some((rule) => rule.name === name && rule.mode === "enforce");
}

export function Suggestions({ incident }: { incident: Incident }) {
  const { id, sampled_at, host_count, state } = incident;
  const query = useQuery({
    queryKey: ["incident", id, "suggestions", sampled_at, host_count],
    queryFn: () => unwrap(api.GET("/api/v1/incidents/{id}/suggestions", byId(id))),
    placeholderData: keepPreviousData,
    refetchOnWindowFocus: false,
  });
  const suggested = query.data?.rules.map(({ rule }) => asRule(rule)) ?? [];
  // An attack that still gets through may have changed, or spread, so its rules are offered again.
  const rules = suggested.filter(({ name }) => state === "attack" || !isEnforced(incident, name));
  const own = (
    <QuickRule
      label={suggested.length ? "Edit the rules" : "Write a rule"}
      size="xs"
      variant="default"
      rules={suggested.length ? suggested : [BLANK]}
      target={{ incident: id }}
    />
  );
  const nothing = !sampled_at
    ? "Taking samples from the hosts. That takes a few seconds."
    : suggested.length
      ? "The suggested rules are enforced."
      : "No rule covers these samples and spares ordinary traffic. Pick values from the attack's top lists below, or write a rule.";
  return (
    <div className="no-print">
      <Panel
        title="Suggested rules"
        description="The narrowest that cover the attack. Nothing changes until you choose."
        actions={own}
      >
        <Loaded query={query}>
          {(found) =>
            rules.length ? (
              <Choice incident={incident} suggested={found} rules={rules} />
            ) : (
              <Text c="dimmed">{nothing}</Text>
            )
          }
        </Loaded>
      </Panel>
    </div>
  );
}
