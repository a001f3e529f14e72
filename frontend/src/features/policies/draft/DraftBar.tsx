import { Button, Group, Paper, Text } from "@mantine/core";
import { useMemo } from "react";
import { ConfirmButton } from "@/shared/components/ConfirmButton";
import { plural } from "@/shared/format/numbers";
import { changesBetween } from "./changes";
import type { Draft } from "./storage";
import type { Editing } from "./useDraft";

export function DraftBar({
  draft,
  editing,
  onReview,
}: {
  draft: Draft;
  editing: Editing;
  onReview: () => void;
}) {
  const { base, document, source } = draft;
  const count = useMemo(() => {
    const { settings, rules } = changesBetween(base?.document, document);
    return settings.length + rules.length;
  }, [base, document]);
  const summary = base ? plural(count, "unsaved change") : "This policy is not saved yet";
  return (
    <Paper
      component="section"
      aria-label="Draft"
      withBorder
      shadow="md"
      bg="var(--mantine-color-default)"
      radius="lg"
      px="sm"
      py="xs"
      pos="sticky"
      bottom={12}
      style={{ zIndex: 10 }}
    >
      <Group gap="xs" justify="flex-end">
        <Text fw={560} mr="auto">
          {source === undefined ? summary : "The YAML has not passed its check"}
          <Text span c={editing.kept ? "dimmed" : "fault"} size="xs" display="block">
            {editing.kept
              ? "Kept in this browser. Hosts get nothing until you save."
              : "Too large for this browser to keep: save before you leave."}
          </Text>
        </Text>
        <Group gap="xs">
          {(editing.canUndo || source !== undefined) && (
            <Button
              variant="subtle"
              px="xs"
              onClick={source === undefined ? editing.undo : () => editing.type(undefined)}
            >
              Undo
            </Button>
          )}
          <ConfirmButton
            title="Discard the draft"
            consequence="Your unsaved changes are lost. What the hosts enforce stays as it is."
            action={async () => editing.finish()}
          >
            Discard
          </ConfirmButton>
          <Button disabled={source !== undefined} onClick={onReview}>
            Review and save
          </Button>
        </Group>
      </Group>
    </Paper>
  );
}
