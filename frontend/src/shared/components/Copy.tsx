import { Button, Code, Group } from "@mantine/core";
import { useClipboard } from "@mantine/hooks";
import { IconCheck, IconCopy } from "@tabler/icons-react";

export function Copy({ text, what }: { text: string; what: string }) {
  const { copy, copied, error } = useClipboard();
  return (
    <Button
      variant="default"
      size="xs"
      flex="none"
      aria-label={`Copy ${what}`}
      leftSection={copied ? <IconCheck size={14} /> : <IconCopy size={14} />}
      onClick={() => copy(text)}
    >
      {error ? "Select it and copy" : copied ? "Copied" : "Copy"}
    </Button>
  );
}

/** A command or a secret to take elsewhere. */
export function CopyBlock({ text, what }: { text: string; what: string }) {
  return (
    <Group gap="xs" align="flex-start" wrap="nowrap">
      <Code block flex={1} className="wrap" style={{ userSelect: "all" }}>
        {text}
      </Code>
      <Copy text={text} what={what} />
    </Group>
  );
}
