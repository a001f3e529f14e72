import type { ButtonProps } from "@mantine/core";
import { lazy, Suspense } from "react";
import { DialogButton } from "@/shared/components/DialogButton";
import { Loading } from "@/shared/components/Loaded";
import type { QuickRuleProps } from "./QuickRuleForm";

// It brings the YAML parser, which the first page should not wait for.
const QuickRuleForm = lazy(() => import("./QuickRuleForm"));

interface Props extends Omit<QuickRuleProps, "onDone">, ButtonProps {
  label: string;
}

export function QuickRule({ label, rules, target, ...look }: Props) {
  return (
    <DialogButton label={label} title={label} width="48rem" {...look}>
      {(close) => (
        <Suspense fallback={<Loading />}>
          <QuickRuleForm rules={rules} target={target} onDone={close} />
        </Suspense>
      )}
    </DialogButton>
  );
}
