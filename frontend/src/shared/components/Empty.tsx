import { EmptyState } from "@mantine/core";
import type { Icon } from "@tabler/icons-react";
import type { ReactNode } from "react";

interface Props {
  icon?: Icon;
  title: string;
  /** What to do next. */
  children: ReactNode;
  action?: ReactNode;
}

export function Empty({ icon: Picture, title, children, action }: Props) {
  return (
    <EmptyState
      size="sm"
      py="xl"
      px="md"
      variant="light"
      icon={Picture && <Picture />}
      title={title}
      description={children}
    >
      {action && <EmptyState.Actions mt="sm">{action}</EmptyState.Actions>}
    </EmptyState>
  );
}
