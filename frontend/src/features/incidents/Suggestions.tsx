import { Checkbox, Divider, Group, Stack, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { api, type Schemas, unwrap } from "@/shared/api/client";
import { Loaded } from "@/shared/components/Loaded";
import { Panel } from "@/shared/components/Panel";
import type { Rule } from "@/shared/policy/document";
import { hostNames } from "@/shared/policy/hostNames";
import { RuleSentence } from "@/shared/policy/RuleSentence";
import { ApplyButtons } from "@/shared/preview/ApplyButtons";
import { rulesPreviewQuery } from "@/shared/preview/api";
import { describeHarm, Effects } from "@/shared/preview/Effects";
import { QuickRule } from "@/shared/preview/QuickRule";
import { byId, following, type Incident } from "./api";

type Offer = Schemas["SuggestedRule"];

const BLANK: Rule = { name: "my-rule", match: { protocol: "udp", dst_port: 9 }, action: "drop" };

const ruleOf = ({ rule }: Offer) => rule as unknown as Rule;

/** A tick is for the very rule that was read, and not for another that takes its name. */
const keyOf = ({ rule, harmless }: Offer) => JSON.stringify([rule, harmless]);

function Remarks({ offer, incident }: { offer: Offer; incident: Incident }) {
  const { worst, caution, hosts } = offer;
  return (
    <>
      {ruleOf(offer).description} {incident.host_count > 1 && `For ${hostNames(hosts)}. `}
      {(worst || caution) && (
        <Text span inherit c="warning" fw={560}>
          {worst && `It would drop ${describeHarm(worst)}. `}
          {caution && `Take care: ${caution}.`}
        </Text>
      )}
    </>
  );
}

function Choice({ incident, suggested }: { incident: Incident; suggested: Schemas["Suggestions"] }) {
  const [ticks, setTicks] = useState<Record<string, boolean>>({});
  const isTicked = (offer: Offer) => ticks[keyOf(offer)] ?? offer.harmless;
  const chosen = suggested.rules.filter(isTicked);
  const rules = chosen.map(ruleOf);
  const addresses = Object.fromEntries(chosen.map((offer) => [ruleOf(offer).name, offer.addresses]));
  const target = { incident: incident.id, addresses };
  const asOffered = suggested.rules.every((offer) => isTicked(offer) === offer.harmless);
  const preview = useQuery({
    ...rulesPreviewQuery(rules, target),
    enabled: !asOffered,
    select: ({ effects }) => effects,
  });
  const hosts = [...new Set(chosen.flatMap((offer) => offer.hosts))];
  return (
    <Stack gap="sm">
      {!suggested.rules.some(({ harmless }) => harmless) && (
        <Text c="warning" fw={560}>
          No harmless rule stops this. Read what these would cost before you tick one.
        </Text>
      )}
      {suggested.rules.map((offer) => (
        <Checkbox
          key={keyOf(offer)}
          label={<RuleSentence rule={ruleOf(offer)} />}
          description={<Remarks offer={offer} incident={incident} />}
          checked={isTicked(offer)}
          onChange={({ currentTarget }) => setTicks({ ...ticks, [keyOf(offer)]: currentTarget.checked })}
        />
      ))}
      <Divider color="var(--line)" />
      {chosen.length > 0 && (
        <Loaded query={asOffered ? { ...preview, data: suggested.effects } : preview} height={72}>
          {(effects) => <Effects effects={effects} />}
        </Loaded>
      )}
      <Group justify="space-between" gap="xs">
        <Text size="xs" c="dimmed" flex="1 1 12rem" className="wrap">
          {hosts.length > 0 && `They go to ${hostNames(hosts)}, and expire once no attack needs them.`}
        </Text>
        <ApplyButtons target={target} rules={rules} />
      </Group>
    </Stack>
  );
}

function whyNone({ state, rules }: Incident) {
  if (state === "mitigated") return "The attack is being stopped, so no further rule is needed.";
  if (state !== "attack") return "No host reports traffic that needs a rule.";
  return rules.some(({ ended_at }) => !ended_at)
    ? "The hosts suggest nothing beyond the rules below."
    : "No rule covers these samples. Pick values from the attack's top lists below, or write a rule.";
}

export function Suggestions({ incident }: { incident: Incident }) {
  const query = useQuery(
    following(incident, "suggestions", () =>
      unwrap(api.GET("/api/v1/incidents/{id}/suggestions", byId(incident.id))),
    ),
  );
  const offered = query.data?.rules.map(ruleOf) ?? [];
  const own = (
    <QuickRule
      label={offered.length ? "Edit the rules" : "Write a rule"}
      size="xs"
      variant="default"
      rules={offered.length ? offered : [BLANK]}
      target={{ incident: incident.id }}
    />
  );
  return (
    <div className="no-print">
      <Panel
        title="Suggested rules"
        description="For what gets through now. Only those that cost normal traffic nothing are ticked."
        actions={own}
      >
        <Loaded query={query}>
          {(found) =>
            found.rules.length ? (
              <Choice incident={incident} suggested={found} />
            ) : (
              <Text c="dimmed">{whyNone(incident)}</Text>
            )
          }
        </Loaded>
      </Panel>
    </div>
  );
}
