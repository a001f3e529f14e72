import { ActionIcon, Button, Fieldset, Group, Stack, TextInput, type TextInputProps } from "@mantine/core";
import { IconTrash } from "@tabler/icons-react";
import { useMutation, useQuery } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import { ApiError } from "@/shared/api/client";
import { Form } from "@/shared/components/Form";
import { Loaded } from "@/shared/components/Loaded";
import { notifyDone } from "@/shared/components/notify";
import { Panel } from "@/shared/components/Panel";
import { within } from "@/shared/components/useFields";

/** Text as typed, by its path in the request: `close_after`, `default.pps`, `by_label[0].hosts`. */
export type Typed = Record<string, string>;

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

/** The fields of the entry at a path, without that path. */
export function entryAt(typed: Typed, path: string): Typed {
  const inside = Object.entries(typed).filter(([key]) => key.startsWith(`${path}.`));
  return Object.fromEntries(inside.map(([key, text]) => [key.slice(path.length + 1), text]));
}

export const placed = (path: string, entry: Typed): Typed =>
  Object.fromEntries(Object.entries(entry).map(([key, text]) => [`${path}.${key}`, text]));

export function entriesOf(typed: Typed, list: string): Typed[] {
  const count = Object.keys(typed).filter(
    (key) => key.startsWith(`${list}[`) && key.endsWith(".hosts"),
  ).length;
  return Array.from({ length: count }, (_, index) => entryAt(typed, `${list}[${index}]`));
}

export function withEntries(typed: Typed, list: string, entries: Typed[]): Typed {
  const others = Object.fromEntries(Object.entries(typed).filter(([key]) => !key.startsWith(`${list}[`)));
  return Object.assign(others, ...entries.map((entry, index) => placed(`${list}[${index}]`, entry)));
}

interface ListProps {
  editing: Editing;
  list: string;
  add: string;
  fresh: Typed;
  children: (path: string) => ReactNode;
}

/** Entries that each hold for the hosts with some labels. */
export function ByLabel({
  editing: { typed, setTyped, editable, field },
  list,
  add,
  fresh,
  children,
}: ListProps) {
  const entries = entriesOf(typed, list);
  const change = (next: Typed[]) => setTyped(withEntries(typed, list, next));
  const paths = entries.map((_, index) => `${list}[${index}]`);
  return (
    <>
      {paths.map((path, index) => (
        <Fieldset key={path} p="sm" aria-label={`Entry ${index + 1}`}>
          <Group gap="sm" align="flex-start">
            {field(`${path}.hosts`, { label: "Hosts with labels", placeholder: "Every host" })}
            {children(path)}
            {editable && (
              <ActionIcon
                variant="subtle"
                color="fault"
                size="input-sm"
                mt={25}
                aria-label={`Remove entry ${index + 1}`}
                onClick={() => change(entries.toSpliced(index, 1))}
              >
                <IconTrash size={16} />
              </ActionIcon>
            )}
          </Group>
        </Fieldset>
      ))}
      {editable && (
        <Button
          variant="default"
          size="xs"
          w="fit-content"
          onClick={() => change([...entries, { hosts: "", ...fresh }])}
        >
          {add}
        </Button>
      )}
    </>
  );
}
