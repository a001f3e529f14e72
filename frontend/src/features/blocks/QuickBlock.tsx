import { IconHandStop } from "@tabler/icons-react";
import { useCan } from "@/shared/api/session";
import { DialogButton } from "@/shared/components/DialogButton";
import { BlockForm } from "./BlockForm";

export function QuickBlock() {
  if (!useCan("operator")) return null;
  return (
    <DialogButton
      label="Block"
      title="Block an address"
      width="36rem"
      variant="default"
      size="xs"
      leftSection={<IconHandStop size={16} />}
    >
      {(close) => <BlockForm close={close} />}
    </DialogButton>
  );
}
