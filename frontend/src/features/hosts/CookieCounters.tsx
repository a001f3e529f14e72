import { SimpleGrid, Stack, Text } from "@mantine/core";
import type { Schemas } from "@/shared/api/client";
import { Panel } from "@/shared/components/Panel";
import { useShortened } from "@/shared/components/useShortened";
import { formatCount, formatSi } from "@/shared/format/numbers";
import { ruleKey } from "./HostRules";

type Rule = Schemas["LiveRuleStatus"];

const COUNTERS = {
  syns_seen: "SYNs seen",
  cookies_sent: "Cookies sent",
  handshakes_completed: "Handshakes completed",
  acks_rejected: "ACKs rejected",
} as const;

const ENGINES: Record<string, string> = {
  own_cookie: "with Floodwall's own cookie",
  listener_cookie: "with the listener's cookie",
  synproxy: "by synproxy",
  kernel_cookie: "with the kernel's cookie",
};

function Counters({ rule }: { rule: Rule }) {
  const byCpu = (rule.cookies?.cookies_sent_by_cpu ?? []).flatMap((count, cpu) =>
    count ? `CPU ${cpu}: ${formatSi(count)}` : [],
  );
  return (
    <Stack gap={4} role="group" aria-label={`Cookies of ${rule.name}`}>
      <Text className="wrap">
        <b>{rule.name}</b> of {rule.policy} on {rule.interface}
        {rule.engine && `, answered ${ENGINES[rule.engine] ?? `by ${rule.engine}`}`}
      </Text>
      <SimpleGrid component="dl" cols={{ base: 2, sm: 4 }} spacing="xs" m={0}>
        {Object.entries(COUNTERS).map(([key, label]) => (
          <div key={key}>
            <Text component="dt" size="xs" c="dimmed">
              {label}
            </Text>
            <Text
              component="dd"
              size="lg"
              fw={620}
              className="figure"
              c={key === "cookies_sent" ? "cookie" : undefined}
            >
              {formatCount(rule.cookies?.[key as keyof typeof COUNTERS] ?? 0)}
            </Text>
          </div>
        ))}
      </SimpleGrid>
      {byCpu.length > 0 && (
        <Text size="xs" c="dimmed">
          Sent by {byCpu.join(" · ")}
        </Text>
      )}
    </Stack>
  );
}

export function CookieCounters({ rules }: { rules: Rule[] }) {
  const [shown, more] = useShortened(
    rules.filter((rule) => rule.engine || rule.cookies),
    5,
  );
  if (!shown.length) return null;
  return (
    <Panel
      title="SYN cookies"
      description="Cookies sent is no proof that anyone connected. Completed handshakes are."
    >
      <Stack>
        {shown.map((rule) => (
          <Counters key={ruleKey(rule)} rule={rule} />
        ))}
        {more}
      </Stack>
    </Panel>
  );
}
