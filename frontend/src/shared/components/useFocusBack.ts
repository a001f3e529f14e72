import { useEffect, useState } from "react";

/** For a dialog that closes by leaving the page: the focus goes back to what opened it, unless it has moved on. */
export function useFocusBack() {
  const [opener] = useState(() => document.activeElement as HTMLElement | null);
  useEffect(
    () => () => {
      if (document.activeElement === document.body) opener?.focus({ preventScroll: true });
    },
    [opener],
  );
}
