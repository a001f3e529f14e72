import { Checkbox, Stack } from "@mantine/core";
import { useState } from "react";
import { api, unwrap } from "@/shared/api/client";
import { ConfirmButton } from "@/shared/components/ConfirmButton";
import { byId } from "./api";

export function CloseIncident({ id }: { id: number }) {
  const [normal, setNormal] = useState(false);
  const consequence = (
    <Stack gap="sm">
      An incident closes by itself after some calm. Its rules stay until they expire, and an attack that goes
      on opens a new one.
      <Checkbox
        label="This is normal traffic"
        description="It becomes the baseline of these hosts, so that it opens no more incidents."
        checked={normal}
        onChange={({ currentTarget }) => setNormal(currentTarget.checked)}
      />
    </Stack>
  );
  return (
    <ConfirmButton
      title={`End incident ${id}`}
      consequence={consequence}
      action={() => unwrap(api.POST("/api/v1/incidents/{id}/close", { ...byId(id), body: { normal } }))}
    >
      End incident
    </ConfirmButton>
  );
}
