import { TextInput } from "@mantine/core";
import { IconSearch } from "@tabler/icons-react";

interface Props {
  label: string;
  placeholder: string;
  value: string;
  onChange: (value: string) => void;
}

export function SearchInput({ label, onChange, ...input }: Props) {
  return (
    <TextInput
      type="search"
      aria-label={label}
      leftSection={<IconSearch size={16} />}
      flex="0 1 18rem"
      onChange={(event) => onChange(event.currentTarget.value)}
      {...input}
    />
  );
}
