import { Box, Group, Paper, Text, Title } from "@mantine/core";
import { type ReactNode, useId } from "react";

interface Props {
  title?: string;
  description?: ReactNode;
  actions?: ReactNode;
  /** The content reaches the panel's edges, as a table does. */
  flush?: boolean;
  children: ReactNode;
}

/** A card. With a title it is a region of that name. */
export function Panel({ title, description, actions, flush, children }: Props) {
  const heading = useId();
  return (
    <Paper component="section" withBorder radius="lg" miw={0} aria-labelledby={title && heading}>
      {title && (
        <Group justify="space-between" gap="xs" px="md" pt="sm" pb="xs">
          <Box className="wrap" flex="1 1 10rem">
            <Title order={2} id={heading}>
              {title}
            </Title>
            {description && (
              <Text c="dimmed" size="xs" component="div">
                {description}
              </Text>
            )}
          </Box>
          {actions && <Group gap="xs">{actions}</Group>}
        </Group>
      )}
      <Box p={flush ? 0 : "md"} pt={title ? 0 : undefined}>
        {children}
      </Box>
    </Paper>
  );
}
