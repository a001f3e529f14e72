import { MutationCache, onlineManager, QueryClient } from "@tanstack/react-query";
import { ApiError } from "@/shared/api/client";

declare module "@tanstack/react-query" {
  interface Register {
    mutationMeta: { readOnly?: boolean };
  }
}

// The server may be on this machine, so the browser's idea of being offline says nothing.
onlineManager.setEventListener(() => undefined);

export const queryClient: QueryClient = new QueryClient({
  defaultOptions: {
    queries: { retry: (failures, error) => failures < 1 && error instanceof ApiError && error.passing },
    mutations: { networkMode: "always" },
  },
  mutationCache: new MutationCache({
    onSettled(_data, error, _variables, _result, mutation) {
      if (!error && !mutation.meta?.readOnly) queryClient.invalidateQueries();
    },
  }),
});
