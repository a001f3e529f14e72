import { ActionIcon, Menu } from "@mantine/core";
import { IconDots } from "@tabler/icons-react";
import type { Rule } from "@/shared/policy/document";
import type { RowActions } from "./useRowActions";

export function RuleMenu({ rule, index, actions }: { rule: Rule; index: number; actions: RowActions }) {
  const moves = {
    "Move up": index - 1,
    "Move down": index + 1,
    "Move to the top": 0,
    "Move to the end": Infinity,
  };
  return (
    <Menu position="bottom-end">
      <Menu.Target>
        <ActionIcon variant="subtle" color="stale" aria-label={`More for ${rule.name}`}>
          <IconDots size={16} />
        </ActionIcon>
      </Menu.Target>
      <Menu.Dropdown>
        <Menu.Item onClick={() => actions.open(rule)}>Edit</Menu.Item>
        <Menu.Item onClick={() => actions.duplicate(rule)}>Duplicate</Menu.Item>
        <Menu.Divider />
        {Object.entries(moves).map(([label, to]) => (
          <Menu.Item key={label} onClick={() => actions.move(rule.name, to)}>
            {label}
          </Menu.Item>
        ))}
        <Menu.Divider />
        <Menu.Item color="fault" onClick={() => actions.remove(rule)}>
          Remove
        </Menu.Item>
      </Menu.Dropdown>
    </Menu>
  );
}
