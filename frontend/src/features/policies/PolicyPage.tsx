import { Button } from "@mantine/core";
import { useDisclosure } from "@mantine/hooks";
import { IconShieldOff } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { getRouteApi } from "@tanstack/react-router";
import { Empty } from "@/shared/components/Empty";
import { Loaded } from "@/shared/components/Loaded";
import { Page } from "@/shared/components/Page";
import { Panel } from "@/shared/components/Panel";
import { policyQuery, type Summary } from "./api";
import type { Saved } from "./draft/storage";
import { useDraft } from "./draft/useDraft";
import { Editor } from "./Editor";
import { HistoryTab } from "./history/HistoryTab";

const route = getRouteApi("/policies/$name");

function Missing({ name }: { name: string }) {
  const [looking, { open }] = useDisclosure();
  const look = (
    <Button variant="default" onClick={open}>
      Look for its history
    </Button>
  );
  return (
    <Page title={name}>
      <Panel>
        <Empty icon={IconShieldOff} title="There is no policy of this name" action={!looking && look}>
          If it was deleted, it can be restored from its history.
        </Empty>
      </Panel>
      {looking && <HistoryTab name={name} summary={undefined} />}
    </Page>
  );
}

function Drafted({ name, summary, saved }: { name: string; summary?: Summary; saved?: Saved }) {
  const editing = useDraft(name, saved);
  const document = editing.draft?.document ?? saved?.document;
  if (!document) return <Missing name={name} />;
  return <Editor document={document} summary={summary} saved={saved} editing={editing} />;
}

function Named({ name }: { name: string }) {
  return <Loaded query={useQuery(policyQuery(name))}>{(found) => <Drafted name={name} {...found} />}</Loaded>;
}

export function PolicyPage() {
  const { name } = route.useParams();
  return <Named key={name} name={name} />;
}
