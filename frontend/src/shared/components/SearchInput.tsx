import { TextInput } from "@mantine/core";
import { IconSearch } from "@tabler/icons-react";
import { useState } from "react";

interface Props {
  label: string;
  placeholder: string;
  value: string;
  onChange: (value: string) => void;
}

export function SearchInput({ label, placeholder, value, onChange }: Props) {
  // A value that is kept in the URL comes back a moment late, which would send the caret to the end.
  const [typed, setTyped] = useState<string>();
  return (
    <TextInput
      type="search"
      aria-label={label}
      leftSection={<IconSearch size={16} />}
      w="18rem"
      maw="100%"
      placeholder={placeholder}
      value={typed ?? value}
      onChange={({ currentTarget }) => {
        setTyped(currentTarget.value);
        onChange(currentTarget.value);
      }}
      onBlur={() => setTyped(undefined)}
    />
  );
}
