import { Modal, SimpleGrid, Stack } from "@mantine/core";
import { useMediaQuery } from "@mantine/hooks";
import { useQuery } from "@tanstack/react-query";
import type { ComponentProps } from "react";
import { api, unwrap } from "@/shared/api/client";
import { Loaded } from "@/shared/components/Loaded";
import { Panel } from "@/shared/components/Panel";
import { useFocusBack } from "@/shared/components/useFocusBack";
import type { Policy } from "@/shared/policy/document";
import { DraftPreview } from "@/shared/preview/DraftPreview";
import { ChangeList } from "./ChangeList";
import { Reach } from "./Reach";
import classes from "./ReviewDialog.module.css";
import { SaveForm } from "./SaveForm";
import { Warnings } from "./Warnings";

type Props = Omit<ComponentProps<typeof SaveForm>, "risky"> & { before: Policy | undefined };

/** All that saving the draft would do, and the button that does it. */
export function ReviewDialog({ before, ...saving }: Props) {
  useFocusBack();
  const { document } = saving;
  const review = useQuery({
    queryKey: ["review", document.name],
    queryFn: () => unwrap(api.POST("/api/v1/review", { body: { policies: [document] } })),
    select: ({ policies }) => policies[0],
    gcTime: 0,
  });
  const warnings = review.data?.warnings ?? [];
  const phone = useMediaQuery("(width < 48em)", false, { getInitialValueInEffect: false });
  return (
    <Modal
      opened
      onClose={saving.onClose}
      title={`Review ${document.name}`}
      size="68rem"
      fullScreen={phone}
      classNames={{ body: classes.body }}
    >
      <Stack gap="sm">
        <Warnings warnings={warnings} />
        <SimpleGrid cols={{ base: 1, md: 2 }} spacing="sm">
          <Panel title="Changes">
            <ChangeList before={before} after={document} />
          </Panel>
          <Loaded query={review}>{(found) => found && <Reach review={found} />}</Loaded>
        </SimpleGrid>
        <Panel title="Effect on recent traffic">
          <DraftPreview document={document} />
        </Panel>
      </Stack>
      <SaveForm
        {...saving}
        risky={review.isPending ? undefined : warnings.some(({ kind }) => kind === "lockout")}
      />
    </Modal>
  );
}
