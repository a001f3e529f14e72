import { Button } from "@mantine/core";
import { IconBug, IconMapOff } from "@tabler/icons-react";
import type { ErrorComponentProps } from "@tanstack/react-router";
import { Empty } from "@/shared/components/Empty";
import { ButtonLink } from "@/shared/components/links";

export function NotFound() {
  return (
    <Empty
      icon={IconMapOff}
      title="There is no such page"
      action={<ButtonLink to="/">Go to the overview</ButtonLink>}
    >
      Check the address.
    </Empty>
  );
}

export function Crashed({ error }: ErrorComponentProps) {
  return (
    <Empty
      icon={IconBug}
      title="This page could not be shown"
      action={<Button onClick={() => location.reload()}>Reload</Button>}
    >
      Filtering is not affected, and drafts are kept. The cause: {String(error)}
    </Empty>
  );
}
