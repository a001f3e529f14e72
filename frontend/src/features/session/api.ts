import { queryOptions, useMutation, useQueryClient } from "@tanstack/react-query";
import { api, type Schemas, unwrap } from "@/shared/api/client";

type Session = Schemas["Session"];

/** It has no user when nobody is signed in. Its poll is also how the page learns that the server has gone. */
export const sessionQuery = queryOptions({
  queryKey: ["session"],
  queryFn: () => unwrap(api.GET("/api/v1/session", { signal: AbortSignal.timeout(8000) })),
  refetchInterval: 5000,
  networkMode: "always",
});

/** A request that answers with a new session. */
export function useOpenSession<Body>(request: (body: Body) => Promise<Session>) {
  const client = useQueryClient();
  return useMutation({
    mutationFn: request,
    onSuccess: (session) => client.setQueryData(sessionQuery.queryKey, session),
  });
}
