import { useDocumentVisibility } from "@mantine/hooks";
import { useEffect, useState } from "react";
import type { Schemas } from "@/shared/api/client";

export type LiveEvent = Schemas["LiveEvent"];

interface LiveFilter {
  host?: string;
  /** Each is `key=value`. */
  label?: string[];
  policy?: string;
}

/** After this long without an event, the last one is no longer shown as the present. */
const SILENCE_MS = 4000;
const LONGEST_SILENCE_MS = 12_000;

function streamUrl({ host, label = [], policy }: LiveFilter) {
  const pairs = [["host", host], ["policy", policy], ...label.map((pair) => ["label", pair])];
  return `/api/v1/live?${new URLSearchParams(pairs.filter(([, value]) => value) as string[][])}`;
}

/** The latest second's event, or undefined while the stream is down. */
export function useLive(filter: LiveFilter): LiveEvent | undefined {
  const url = streamUrl(filter);
  // A browser opens only six connections to a server, so tabs that nobody sees give theirs up.
  const visible = useDocumentVisibility() === "visible";
  const [latest, setLatest] = useState<{ url: string; event: LiveEvent }>();

  useEffect(() => {
    if (!visible) return;
    let source: EventSource;
    let [heard, opened] = [Date.now(), Date.now()];
    const open = () => {
      opened = Date.now();
      source = new EventSource(url);
      source.onmessage = ({ data }) => {
        heard = Date.now();
        setLatest({ url, event: JSON.parse(data) });
      };
      // The browser itself would give up for good at an error status, as from a proxy during a restart.
      source.onerror = () => source.close();
    };
    open();
    const watchdog = setInterval(() => {
      if (Date.now() - heard > SILENCE_MS) setLatest(undefined);
      if (source.readyState === source.CLOSED || Date.now() - Math.max(heard, opened) > LONGEST_SILENCE_MS) {
        source.close();
        open();
      }
    }, 1000);
    return () => {
      clearInterval(watchdog);
      source.close();
      setLatest(undefined);
    };
  }, [url, visible]);

  return latest?.url === url ? latest.event : undefined;
}
