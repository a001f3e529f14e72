import { Button, Group } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import { notifyDone, notifyFailure } from "@/shared/components/notify";
import { plural } from "@/shared/format/numbers";
import type { Rule } from "@/shared/policy/document";
import { type ApplyMode, applyRules, type Target } from "./api";

interface Props {
  target: Target;
  rules: Rule[];
  disabled?: boolean;
  onDone?: () => void;
}

export function ApplyButtons({ target, rules, disabled, onDone }: Props) {
  const apply = useMutation({
    mutationFn: (mode: ApplyMode) => applyRules(target, rules, mode),
    onSuccess({ name }) {
      notifyDone(`Saved in ${name}. The hosts are taking it now.`);
      onDone?.();
    },
    onError: notifyFailure,
  });
  const button = (mode: ApplyMode) => ({
    disabled: disabled || !rules.length,
    loading: apply.isPending && apply.variables === mode,
    onClick: () => apply.mutate(mode),
  });
  return (
    <Group gap="xs">
      <Button variant="default" {...button("observe")}>
        Observe only
      </Button>
      <Button {...button("enforce")}>Enforce {plural(rules.length, "rule")}</Button>
    </Group>
  );
}
