import { queryOptions } from "@tanstack/react-query";
import { api, type Schemas, unwrap } from "@/shared/api/client";
import type { Labels, Policy, Rule } from "@/shared/policy/document";
import type { ReviewRequest } from "@/shared/review/api";

export type ApplyMode = "observe" | "enforce";

/** Where temporary rules go: to an incident's hosts, or to those with some labels. */
export type Target = IncidentTarget | { hosts: Labels };

interface IncidentTarget {
  incident: number;
  /** By a suggested rule's name, the hosts and addresses that were shown with it. */
  addresses?: Schemas["IncidentAddition"]["addresses"];
}

export const previewQuery = (document: Policy, incident?: number) =>
  queryOptions({
    queryKey: ["preview", document, incident],
    queryFn: () =>
      unwrap(
        api.POST("/api/v1/preview", { params: { query: { incident } }, body: document as Schemas["Policy"] }),
      ),
    gcTime: 0,
    refetchOnWindowFocus: false,
  });

export function rulesPreviewQuery(rules: Rule[], target: Target) {
  const draft = { version: 1, name: "draft", rules } as const;
  return "incident" in target ? previewQuery(draft, target.incident) : previewQuery({ ...draft, ...target });
}

export interface Addition {
  target: Target;
  rules: Rule[];
  mode: ApplyMode;
}

export function reviewOf({ target, rules, mode }: Addition): ReviewRequest {
  const added = { rules: rules as Schemas["Rule"][], mode };
  return "hosts" in target
    ? { temporary_rules: { ...added, ...target } }
    : { incident_rules: { ...added, ...target } };
}

export function applyRules({ target, rules, mode }: Addition, confirm_within: string | undefined) {
  const [body, query] = [{ rules: rules as Schemas["Rule"][], mode }, { confirm_within }];
  if ("hosts" in target) {
    return unwrap(api.POST("/api/v1/temporary-rules", { params: { query }, body: { ...body, ...target } }));
  }
  const { incident: id, addresses } = target;
  return unwrap(
    api.POST("/api/v1/incidents/{id}/rules", {
      params: { path: { id }, query },
      body: { ...body, addresses },
    }),
  );
}
