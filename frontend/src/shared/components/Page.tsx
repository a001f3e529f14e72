import { Group, Stack, Text, Title } from "@mantine/core";
import type { ReactNode } from "react";

interface Props {
  title: string;
  /** Badges that stand beside the title. */
  status?: ReactNode;
  description?: ReactNode;
  actions?: ReactNode;
  children: ReactNode;
}

export function Page({ title, status, description, actions, children }: Props) {
  return (
    <Stack gap="md">
      <title>{`${title} · Floodwall`}</title>
      <Group justify="space-between" align="flex-start" gap="sm">
        <Stack gap={2} className="wrap" flex="1 1 16rem">
          <Group gap="sm" mih={36}>
            <Title order={1} className="wrap">
              {title}
            </Title>
            {status}
          </Group>
          {description && (
            <Text c="dimmed" component="div">
              {description}
            </Text>
          )}
        </Stack>
        {actions && (
          <Group gap="xs" className="no-print">
            {actions}
          </Group>
        )}
      </Group>
      {children}
    </Stack>
  );
}
