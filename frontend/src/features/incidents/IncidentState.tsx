import { Badge } from "@mantine/core";
import { formatDuration } from "@/shared/format/time";
import { INCIDENT_STATES, type Incident } from "@/shared/live/incidents";

export function IncidentState({ incident }: { incident: Incident }) {
  const { words, color } = INCIDENT_STATES[incident.state];
  return <Badge color={color}>{words}</Badge>;
}

/** From the first attacking second to the last, without the calm that closed it. */
export const attackLength = ({ started_at, last_attack_at }: Incident) =>
  formatDuration((Date.parse(last_attack_at) - Date.parse(started_at)) / 1000);
