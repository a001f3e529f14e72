import { createQuerySerializer } from "openapi-fetch";
import { useEffect, useState } from "react";
import type { Schemas } from "@/shared/api/client";

export type LiveEvent = Schemas["LiveEvent"];

export interface LiveFilter {
  host?: string;
  label?: string[];
  policy?: string;
}

const SILENCE_MS = 4000;
const serialise = createQuerySerializer();

/** The latest second's rates. They are undefined while the stream is silent, so that old ones never pass as new. */
export function useLive(filter: LiveFilter): LiveEvent | undefined {
  const url = `/api/v1/live?${serialise({ ...filter })}`;
  const [event, setEvent] = useState<LiveEvent>();
  useEffect(() => {
    let source: EventSource | undefined;
    let watchdog: ReturnType<typeof setTimeout>;
    function expectEvent() {
      clearTimeout(watchdog);
      // An EventSource gives up after a refusal, and never notices a link that has gone quiet.
      watchdog = setTimeout(connect, SILENCE_MS);
    }
    function connect() {
      setEvent(undefined);
      source?.close();
      source = new EventSource(url);
      source.onmessage = ({ data }) => {
        setEvent(JSON.parse(data));
        expectEvent();
      };
      expectEvent();
    }
    connect();
    return () => {
      clearTimeout(watchdog);
      source?.close();
    };
  }, [url]);
  return event;
}
