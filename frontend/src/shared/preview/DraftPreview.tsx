import { Stack, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import type { Schemas } from "@/shared/api/client";
import { Loaded } from "@/shared/components/Loaded";
import { formatCount, formatPercent, plural } from "@/shared/format/numbers";
import { openIncidentsQuery } from "@/shared/live/incidents";
import type { Policy } from "@/shared/policy/document";
import { previewQuery } from "./api";
import { Effects } from "./Effects";

const MOST_RULES_NAMED = 6;

export function PreviewResult({ preview }: { preview: Schemas["Previewed"] }) {
  const { hosts_sampled, hosts_selected, effects } = preview;
  if (!hosts_sampled) {
    const why = hosts_selected ? "The hosts sent no samples in time" : "No host that it reaches is reporting";
    return <Text c="dimmed">{why}, so its effect is not known. To be safe, observe it first.</Text>;
  }
  const busiest = (effects[0]?.rules ?? [])
    .map(({ name, dropped_share, answered_share }) => ({ name, share: dropped_share + answered_share }))
    .filter(({ share }) => share)
    .toSorted((a, b) => b.share - a.share)
    .slice(0, MOST_RULES_NAMED);
  return (
    <Stack gap={6}>
      <Effects effects={effects} />
      <Text size="xs" c="dimmed" className="wrap">
        {busiest.length > 1 &&
          `By rule: ${busiest.map(({ name, share }) => `${name} ${formatPercent(share)}`).join(", ")}. `}
        Sampled on {hosts_sampled < hosts_selected && `the busiest ${formatCount(hosts_sampled)} of `}
        {plural(hosts_selected, "host")}. Other policies are left out, and observing rules count as enforced.
      </Text>
    </Stack>
  );
}

function Preview({ document, incident }: { document: Policy; incident?: number }) {
  const preview = useQuery(previewQuery(document, incident));
  return (
    <Loaded query={preview} height={64}>
      {(found) => <PreviewResult preview={found} />}
    </Loaded>
  );
}

/** What a draft would do to the traffic of its hosts now, and to an attack that is under way. */
export function DraftPreview({ document }: { document: Policy }) {
  const incident = useQuery(openIncidentsQuery).data?.[0];
  return (
    <Stack gap="xs">
      <Preview document={document} />
      {incident && (
        <>
          <Text fw={620} className="wrap">
            On the samples of incident {incident.id}, {incident.title}
          </Text>
          <Preview document={document} incident={incident.id} />
        </>
      )}
    </Stack>
  );
}
