import { Group, Text } from "@mantine/core";
import logo from "@/shared/theme/logo.svg";

export function Logo() {
  return (
    <Group gap={8} wrap="nowrap">
      <img src={logo} alt="" width={26} height={26} />
      <Text span fw={680} fz="md" c="bright">
        Floodwall
      </Text>
    </Group>
  );
}
