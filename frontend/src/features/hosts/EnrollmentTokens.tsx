import { useQuery } from "@tanstack/react-query";
import { allPages, api, unwrap } from "@/shared/api/client";
import { POLL_MS } from "@/shared/api/queries";
import { LabelBadges } from "@/shared/components/badges";
import { ConfirmButton } from "@/shared/components/ConfirmButton";
import { DataTable } from "@/shared/components/DataTable";
import { Panel } from "@/shared/components/Panel";
import { RelativeTime } from "@/shared/components/Time";
import { formatCount } from "@/shared/format/numbers";

export function EnrollmentTokens() {
  const { data: tokens } = useQuery({
    queryKey: ["enrollment-tokens"],
    queryFn: () =>
      allPages((cursor) => api.GET("/api/v1/enrollment-tokens", { params: { query: { cursor } } })),
    refetchInterval: ({ state }) => (state.data?.length ? POLL_MS : false),
  });
  if (!tokens?.length) return null;
  return (
    <Panel flush title="Open enrolment tokens" description="Whoever holds one of these can add a host.">
      <DataTable
        label="Enrolment tokens"
        rows={tokens}
        rowKey={(token) => token.id}
        columns={[
          { title: "Made by", cell: (token) => token.created_by },
          { title: "Labels", cell: (token) => <LabelBadges labels={token.labels} none="none" /> },
          { title: "Used", cell: (token) => `${formatCount(token.used)} of ${formatCount(token.uses)}` },
          { title: "Expires", cell: (token) => <RelativeTime value={token.expires_at} /> },
          {
            title: "Controls",
            untitled: true,
            width: 1,
            cell: ({ id }) => (
              <ConfirmButton
                size="xs"
                title={`Revoke token ${id}`}
                consequence="No more hosts can enrol with it. Those that have enrolled stay."
                action={() =>
                  unwrap(api.DELETE("/api/v1/enrollment-tokens/{id}", { params: { path: { id } } }))
                }
              >
                Revoke
              </ConfirmButton>
            ),
          },
        ]}
      />
    </Panel>
  );
}
