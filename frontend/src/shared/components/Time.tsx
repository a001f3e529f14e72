import { formatRelative, formatTime, type Instant } from "@/shared/format/time";
import { useNow } from "@/shared/format/useNow";

/** "5 min ago", kept up to date, with the exact time on hover. */
export function RelativeTime({ value }: { value: Instant }) {
  const now = useNow();
  return (
    <time className="figure" dateTime={new Date(value).toISOString()} title={formatTime(value)}>
      {formatRelative(value, now)}
    </time>
  );
}
