import { NativeSelect, SimpleGrid, Text, TextInput } from "@mantine/core";
import { IconKey } from "@tabler/icons-react";
import { useMutation, useQuery } from "@tanstack/react-query";
import { allPages, api, type Schemas, unwrap } from "@/shared/api/client";
import { ROLES, type Role, useSession } from "@/shared/api/session";
import { ConfirmButton } from "@/shared/components/ConfirmButton";
import { CopyBlock } from "@/shared/components/Copy";
import { DataTable } from "@/shared/components/DataTable";
import { DialogButton } from "@/shared/components/DialogButton";
import { Empty } from "@/shared/components/Empty";
import { Form } from "@/shared/components/Form";
import { Loaded } from "@/shared/components/Loaded";
import { Panel } from "@/shared/components/Panel";
import { RelativeTime } from "@/shared/components/Time";
import { useFields } from "@/shared/components/useFields";
import { splitValues } from "@/shared/policy/pasted";

const BLANK = { name: "", role: "viewer", expires_in: "90d", scopes: "" };

function TokenForm({ close }: { close: () => void }) {
  const roles = ROLES.slice(0, ROLES.indexOf(useSession().role) + 1);
  const create = useMutation({
    mutationFn({ name, role, expires_in, scopes }: typeof BLANK) {
      const body = {
        name: name.trim(),
        role: role as Role,
        expires_in: expires_in.trim() || null,
        scopes: scopes.trim() ? splitValues(scopes) : null,
      };
      return unwrap(api.POST("/api/v1/tokens", { body }));
    },
  });
  const { values, bind, failure } = useFields(BLANK, create.error);
  if (create.data) {
    return (
      <Form submit="Done" onSubmit={close}>
        <Text>Copy the token now. It is stored as a hash, and cannot be shown again.</Text>
        <CopyBlock text={create.data.token ?? ""} what="the token" />
      </Form>
    );
  }
  return (
    <Form
      submit="Make"
      onSubmit={() => create.mutate(values)}
      onCancel={close}
      pending={create.isPending}
      failure={failure}
    >
      <TextInput label="Name" placeholder="What will use it" required data-autofocus {...bind("name")} />
      <SimpleGrid cols={2} spacing="sm">
        <NativeSelect label="Role" data={roles} {...bind("role")} />
        <TextInput label="Lifetime" placeholder="Never ends" {...bind("expires_in")} />
      </SimpleGrid>
      <TextInput
        label="Scopes"
        placeholder="Every route"
        description="Paths under /api/v1, such as blocks, lists/fail2ban"
        {...bind("scopes")}
      />
    </Form>
  );
}

function Revoke({ token: { id, name } }: { token: Schemas["TokenInfo"] }) {
  return (
    <ConfirmButton
      size="xs"
      title={`Revoke ${name}`}
      consequence="Whatever uses this token is refused from now on."
      action={() => unwrap(api.DELETE("/api/v1/tokens/{id}", { params: { path: { id } } }))}
    >
      Revoke
    </ConfirmButton>
  );
}

const timeOrNever = (time: string | null) => (time ? <RelativeTime value={time} /> : "never");

export function Tokens() {
  const tokens = useQuery({
    queryKey: ["tokens"],
    queryFn: () => allPages((cursor) => api.GET("/api/v1/tokens", { params: { query: { cursor } } })),
  });
  return (
    <Panel
      flush
      title="API tokens"
      description="For scripts and the floodwall command. Whatever the browser does, a token can do."
      actions={
        <DialogButton label="Make a token" title="Make a token" width="34rem">
          {(close) => <TokenForm close={close} />}
        </DialogButton>
      }
    >
      <Loaded query={tokens}>
        {(rows) => (
          <DataTable
            label="API tokens"
            rows={rows}
            rowKey={(token) => token.id}
            empty={
              <Empty icon={IconKey} title="No tokens yet">
                Make one for each script, with the lowest role that it needs.
              </Empty>
            }
            columns={[
              { title: "Name", cell: (token) => <Text fw={560}>{token.name}</Text> },
              { title: "Acts as", cell: (token) => `${token.user} (${token.role})` },
              { title: "Scopes", cell: (token) => token.scopes?.join(", ") ?? "every route" },
              { title: "Last used", cell: (token) => timeOrNever(token.used_at) },
              { title: "Expires", cell: (token) => timeOrNever(token.expires_at) },
              { title: "Controls", untitled: true, width: 1, cell: (token) => <Revoke token={token} /> },
            ]}
          />
        )}
      </Loaded>
    </Panel>
  );
}
