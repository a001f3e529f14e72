import { SimpleGrid, Text, Textarea, TextInput } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { useMutation } from "@tanstack/react-query";
import { useState } from "react";
import { api, unwrap } from "@/shared/api/client";
import { usePages } from "@/shared/api/pages";
import { named } from "@/shared/api/queries";
import { useCan } from "@/shared/api/session";
import { DataTable } from "@/shared/components/DataTable";
import { DialogButton } from "@/shared/components/DialogButton";
import { Empty } from "@/shared/components/Empty";
import { Form } from "@/shared/components/Form";
import { Loaded } from "@/shared/components/Loaded";
import { NextPage } from "@/shared/components/NextPage";
import { notifyWarning } from "@/shared/components/notify";
import { Panel } from "@/shared/components/Panel";
import { SearchInput } from "@/shared/components/SearchInput";
import { RelativeTime } from "@/shared/components/Time";
import { useFields } from "@/shared/components/useFields";
import { splitValues } from "@/shared/policy/pasted";
import type { List } from "./api";

const BLANK = { add: "", remove: "", expires_in: "", comment: "" };

function EntryForm({ name, close }: { name: string; close: () => void }) {
  const change = useMutation({
    mutationFn({ add, remove, expires_in, comment }: typeof BLANK) {
      const body = {
        add: splitValues(add),
        remove: splitValues(remove),
        expires_in: expires_in.trim() || null,
        comment: comment.trim() || null,
      };
      return unwrap(api.POST("/api/v1/lists/{name}/entries", { ...named(name), body }));
    },
    onSuccess({ warnings }) {
      for (const warning of warnings) notifyWarning(warning);
      close();
    },
  });
  const { values, bind, failure } = useFields(BLANK, change.error);
  return (
    <Form
      submit="Save"
      onSubmit={() => change.mutate(values)}
      onCancel={close}
      pending={change.isPending}
      failure={failure}
    >
      <SimpleGrid cols={{ base: 1, xs: 2 }} spacing="sm">
        <Textarea label="Addresses to add" rows={4} data-autofocus {...bind("add")} />
        <Textarea label="Addresses to take out" rows={4} {...bind("remove")} />
        <TextInput
          label="Undo after"
          placeholder="Never"
          description="Such as 1h or 7d"
          {...bind("expires_in")}
        />
        <TextInput label="Comment" {...bind("comment")} />
      </SimpleGrid>
    </Form>
  );
}

export function Entries({ list: { name, added, removed } }: { list: List }) {
  const [typed, setTyped] = useState("");
  const [search] = useDebouncedValue(typed, 250);
  const entries = usePages(["entries", name, search, added, removed], (cursor) =>
    unwrap(
      api.GET("/api/v1/lists/{name}/entries", {
        params: { path: { name }, query: { cursor, search, limit: 50 } },
      }),
    ),
  );
  const actions = (
    <>
      {added + removed > 0 && (
        <SearchInput label="Search entries" placeholder="Address" value={typed} onChange={setTyped} />
      )}
      {useCan("operator") && (
        <DialogButton
          label="Add or take out"
          title="Add or take out addresses"
          width="38rem"
          variant="default"
        >
          {(close) => <EntryForm name={name} close={close} />}
        </DialogButton>
      )}
    </>
  );
  return (
    <Panel
      flush
      title="Single entries"
      description="They outlast an upload or a refresh, and may have a lifetime."
      actions={actions}
    >
      <Loaded query={entries}>
        {(rows) => (
          <DataTable
            label="Single entries"
            rows={rows}
            rowKey={(entry) => `${entry.kind} ${entry.value} ${entry.expires_at}`}
            empty={
              <Empty title={search ? "No entry matches" : "No single entries"}>
                Addresses that people or scripts add or take out one by one appear here.
              </Empty>
            }
            columns={[
              { title: "Address", cell: (entry) => <Text fw={560}>{entry.value}</Text> },
              { title: "Change", cell: (entry) => `${entry.kind} by ${entry.author}` },
              {
                title: "Ends",
                cell: (entry) => (entry.expires_at ? <RelativeTime value={entry.expires_at} /> : "never"),
              },
              { title: "Comment", cell: (entry) => entry.comment },
            ]}
          />
        )}
      </Loaded>
      <NextPage query={entries} />
    </Panel>
  );
}
