import { Stack, TextInput, type TextInputProps } from "@mantine/core";
import { useMutation, useQuery } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import { ApiError } from "@/shared/api/client";
import { Form } from "@/shared/components/Form";
import { Loaded } from "@/shared/components/Loaded";
import { notifyDone } from "@/shared/components/notify";
import { Panel } from "@/shared/components/Panel";
import { within } from "@/shared/components/useFields";
import type { Typed } from "./typed";

export interface Editing {
  typed: Typed;
  setTyped: (typed: Typed) => void;
  editable: boolean;
  field: (path: string, props: TextInputProps) => ReactNode;
}

interface Props<Value> {
  title: string;
  description: string;
  editable: boolean;
  load: () => Promise<Value>;
  save: (typed: Typed) => Promise<unknown>;
  spell: (value: Value) => Typed;
  children: (editing: Editing) => ReactNode;
}

function Editor<Value>({ title, editable, save, children, saved }: Props<Value> & { saved: Typed }) {
  const [typed, setTyped] = useState(saved);
  const saving = useMutation({
    mutationFn: async () => save(typed),
    onSuccess: () => notifyDone(`${title} is saved.`),
  });
  const errors = saving.error instanceof ApiError ? saving.error.fields : [];
  const errorAt = (path: string) => errors.find(({ field }) => within(field, path))?.message;
  const field = (path: string, props: TextInputProps) => (
    <TextInput
      flex="1 1 8rem"
      readOnly={!editable}
      value={typed[path] ?? ""}
      error={errorAt(path)}
      onChange={({ currentTarget }) => setTyped({ ...typed, [path]: currentTarget.value })}
      {...props}
    />
  );
  const fields = children({ typed, setTyped, editable, field });
  if (!editable) return <Stack gap="sm">{fields}</Stack>;
  return (
    <Form
      submit="Save"
      onSubmit={saving.mutate}
      pending={saving.isPending}
      failure={Object.keys(typed).some(errorAt) ? null : saving.error}
    >
      {fields}
    </Form>
  );
}

/** One settings document as a form. Whoever may not change it sees its values. */
export function SettingForm<Value>(props: Props<Value>) {
  const { title, description, load, spell } = props;
  const query = useQuery({ queryKey: ["setting", title], queryFn: load, gcTime: 0 });
  return (
    <Panel title={title} description={description}>
      <Loaded query={query}>{(value) => <Editor {...props} saved={spell(value)} />}</Loaded>
    </Panel>
  );
}
