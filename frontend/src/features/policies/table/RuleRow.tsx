import { ActionIcon, Badge, Group, Switch, Text, UnstyledButton } from "@mantine/core";
import { IconGripVertical } from "@tabler/icons-react";
import { type DragEvent, type KeyboardEvent, memo, type Ref, useState } from "react";
import { RelativeTime } from "@/shared/components/Time";
import type { Rule } from "@/shared/policy/document";
import { RuleRate } from "@/shared/policy/RuleRate";
import { RuleSentence } from "@/shared/policy/RuleSentence";
import { Placements } from "./Placements";
import { RuleMenu } from "./RuleMenu";
import classes from "./RuleTable.module.css";
import type { RowActions } from "./useRowActions";
import type { RuleFacts } from "./useRuleFacts";

const DRAGGED_RULE = "application/x-floodwall-rule";

interface Props extends RuleFacts {
  ref: Ref<HTMLTableRowElement>;
  /** Its place among the rows that the search left. */
  place: number;
  index: number;
  rule: Rule;
  actions?: RowActions;
}

function Handle({ rule, index, actions }: { rule: Rule; index: number; actions: RowActions }) {
  function moveByKey(event: KeyboardEvent) {
    const to = { ArrowUp: index - 1, ArrowDown: index + 1, Home: 0, End: Infinity }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    actions.move(rule.name, to);
  }
  function startDrag(event: DragEvent<HTMLElement>) {
    event.dataTransfer.setData(DRAGGED_RULE, rule.name);
    event.dataTransfer.setDragImage(event.currentTarget.closest("tr") ?? event.currentTarget, 16, 16);
  }
  return (
    <ActionIcon
      variant="subtle"
      color="stale"
      size={24}
      className={classes.handle}
      aria-label={`Move ${rule.name}`}
      title="Drag, or press the arrow keys, Home or End"
      draggable
      onDragStart={startDrag}
      onKeyDown={moveByKey}
    >
      <IconGripVertical size={16} />
    </ActionIcon>
  );
}

function edgeUnder(event: DragEvent<HTMLElement>) {
  const { top, height } = event.currentTarget.getBoundingClientRect();
  return event.clientY < top + height / 2 ? "above" : "below";
}

export const RuleRow = memo(({ ref, place, index, rule, actions, unsaved, placements, rate }: Props) => {
  const [dropEdge, setDropEdge] = useState<string>();
  const disabled = rule.mode === "disabled";
  const dropTarget = actions && {
    onDragOver(event: DragEvent<HTMLElement>) {
      if (!event.dataTransfer.types.includes(DRAGGED_RULE)) return;
      event.preventDefault();
      setDropEdge(edgeUnder(event));
    },
    onDragLeave: () => setDropEdge(undefined),
    onDrop(event: DragEvent<HTMLElement>) {
      setDropEdge(undefined);
      actions.dropAt(
        event.dataTransfer.getData(DRAGGED_RULE),
        edgeUnder(event) === "above" ? index : index + 1,
      );
    },
  };
  const sentence = <RuleSentence rule={rule} idle={disabled} />;

  return (
    <tr
      ref={ref}
      className={classes.row}
      aria-rowindex={place + 2}
      data-index={place}
      data-drop={dropEdge}
      data-disabled={disabled || undefined}
      {...dropTarget}
    >
      <td className={classes.order}>
        {actions && <Handle rule={rule} index={index} actions={actions} />}
        {index + 1}
      </td>
      <td className={classes.rule}>
        {actions ? (
          <UnstyledButton className={classes.sentence} title="Edit" onClick={() => actions.open(rule)}>
            {sentence}
          </UnstyledButton>
        ) : (
          sentence
        )}
        <Group gap={6} wrap="nowrap">
          <Text size="xs" c="dimmed" truncate title={rule.description}>
            <span data-name>{rule.name}</span>
            {rule.description && ` · ${rule.description}`}
          </Text>
          {rule.mode === "observe" && <Badge color="observed">observe only</Badge>}
          {disabled && <Badge color="stale">disabled</Badge>}
        </Group>
      </td>
      <td className={classes.layer}>
        {unsaved ? (
          <Badge color="warning">{unsaved}, not saved</Badge>
        ) : (
          !disabled && <Placements placements={placements} />
        )}
      </td>
      <td className={classes.rate}>{!disabled && unsaved !== "new" && <RuleRate rate={rate} />}</td>
      <td className={classes.expiry}>{rule.expires && <RelativeTime value={rule.expires} />}</td>
      <td className={classes.controls}>
        {actions && (
          <>
            <Switch
              size="xs"
              aria-label={`Enable ${rule.name}`}
              checked={!disabled}
              onChange={() => actions.toggle(rule)}
            />
            <RuleMenu rule={rule} index={index} actions={actions} />
          </>
        )}
      </td>
    </tr>
  );
});
