import { Button, Group, Stack } from "@mantine/core";
import type { ReactNode } from "react";
import { Failure } from "./Loaded";

interface Props {
  /** The main button's words. */
  submit: string;
  onSubmit: () => void;
  onCancel?: () => void;
  pending?: boolean;
  failure?: Error | null;
  children: ReactNode;
}

export function Form({ submit, onSubmit, onCancel, pending, failure = null, children }: Props) {
  return (
    <form
      onSubmit={(event) => {
        event.preventDefault();
        onSubmit();
      }}
    >
      <Stack gap="sm">
        {children}
        <Failure error={failure} />
        <Group justify="flex-end" gap="xs" mt={4}>
          {onCancel && (
            <Button variant="default" onClick={onCancel}>
              Cancel
            </Button>
          )}
          <Button type="submit" loading={pending}>
            {submit}
          </Button>
        </Group>
      </Stack>
    </form>
  );
}
