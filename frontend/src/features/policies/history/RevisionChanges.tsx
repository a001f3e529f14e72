import { useQuery } from "@tanstack/react-query";
import { api, unwrap } from "@/shared/api/client";
import { Loaded } from "@/shared/components/Loaded";
import type { Policy } from "@/shared/policy/document";
import { ChangeList } from "../review/ChangeList";

async function documentOf(name: string, revision: number) {
  const params = { path: { name, revision } };
  return (await unwrap(api.GET("/api/v1/policies/{name}/revisions/{revision}", { params })))
    .document as Policy;
}

/** The difference between two revisions. With no `from`, everything is new. */
export function RevisionChanges({ name, from, to }: { name: string; from?: number; to: number }) {
  const documents = useQuery({
    queryKey: ["revisions", name, from, to],
    queryFn: () => Promise.all([from ? documentOf(name, from) : undefined, documentOf(name, to)]),
    staleTime: "static",
  });
  return (
    <Loaded query={documents} height={48}>
      {([before, after]) => <ChangeList before={before} after={after} />}
    </Loaded>
  );
}
