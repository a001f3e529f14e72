import { Button } from "@mantine/core";
import { useState } from "react";
import { formatCount } from "@/shared/format/numbers";

/** The start of a list that may hold thousands, and a button that shows more of it. */
export function useShortened<Item>(items: readonly Item[], first: number) {
  const [count, setCount] = useState(first);
  const more = items.length > count && (
    <Button variant="subtle" size="xs" fullWidth my={4} onClick={() => setCount(count * 4)}>
      Show more ({formatCount(items.length - count)} left)
    </Button>
  );
  return [items.slice(0, count), more] as const;
}
