import { Button, Group, NativeSelect, Stack, TextInput } from "@mantine/core";
import { useMutation, useQueryClient } from "@tanstack/react-query";
import { api, hasStatus, unwrap } from "@/shared/api/client";
import { Failure } from "@/shared/components/Loaded";
import { useFields } from "@/shared/components/useFields";
import type { Policy } from "@/shared/policy/document";
import { policyQuery } from "../api";
import classes from "./ReviewDialog.module.css";

const UNDO_CHOICES = [
  { value: "", label: "Keep it at once" },
  ...[1, 5, 15].map((minutes) => ({
    value: `${minutes}m`,
    label: `Undo in ${minutes} min unless I confirm`,
  })),
];

interface Props {
  document: Policy;
  /** That of the revision which the draft began from. A new policy has none. */
  etag: string | undefined;
  /** Whether the review found a risk of a lock-out. Undefined until it has answered. */
  risky: boolean | undefined;
  onSaved: () => void;
  onOvertaken: () => void;
  onClose: () => void;
}

export function SaveForm({ document, etag, risky, onSaved, onOvertaken, onClose }: Props) {
  const client = useQueryClient();
  const save = useMutation({
    mutationFn: (query: { message?: string; confirm_within?: string }) =>
      unwrap(
        api.PUT("/api/v1/policies/{name}", {
          params: {
            path: { name: document.name },
            query,
            header: etag ? { "if-match": etag } : { "if-none-match": "*" },
          },
          body: document,
        }),
      ),
    async onSettled(saved, error) {
      if (!saved && !hasStatus(error, 412)) return;
      await client.refetchQueries({ queryKey: policyQuery(document.name).queryKey });
      if (saved) onSaved();
      else onOvertaken();
    },
  });
  const { values, bind, failure } = useFields({ message: "", confirm_within: "unchosen" }, save.error);
  const suggested = risky ? "5m" : "";
  const undoAfter = values.confirm_within === "unchosen" ? suggested : values.confirm_within;

  return (
    <Stack
      component="form"
      gap="xs"
      className={classes.footer}
      onSubmit={(event) => {
        event.preventDefault();
        save.mutate({ message: values.message.trim() || undefined, confirm_within: undoAfter || undefined });
      }}
    >
      <Failure error={failure} />
      <Group gap="xs" align="flex-end" justify="flex-end">
        <TextInput
          label="Message"
          placeholder="Why, for the history"
          flex="6 1 20rem"
          data-autofocus
          {...bind("message")}
        />
        <NativeSelect
          label="After saving"
          flex="1 1 17rem"
          data={UNDO_CHOICES}
          {...bind("confirm_within")}
          value={undoAfter}
        />
        <Group gap="xs">
          <Button variant="default" onClick={onClose}>
            Back
          </Button>
          <Button type="submit" loading={save.isPending} disabled={risky === undefined}>
            Save
          </Button>
        </Group>
      </Group>
    </Stack>
  );
}
