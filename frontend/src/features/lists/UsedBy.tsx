import { Group, Text } from "@mantine/core";
import { TextLink } from "@/shared/components/links";

export function UsedBy({ policies }: { policies: string[] }) {
  if (!policies.length) return <Text c="dimmed">no policy</Text>;
  return (
    <Group gap="xs">
      {policies.map((name) => (
        <TextLink key={name} to="/policies/$name" params={{ name }}>
          {name}
        </TextLink>
      ))}
    </Group>
  );
}
