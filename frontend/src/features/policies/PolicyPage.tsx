import { Button } from "@mantine/core";
import { useDisclosure } from "@mantine/hooks";
import { IconShieldOff } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { getRouteApi } from "@tanstack/react-router";
import { Empty } from "@/shared/components/Empty";
import { Loaded } from "@/shared/components/Loaded";
import { Page } from "@/shared/components/Page";
import { Panel } from "@/shared/components/Panel";
import { policyQuery } from "./api";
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

function Named({ name }: { name: string }) {
  // One component holds both, so that the render which loses a saved draft also has the revision that it became.
  const query = useQuery(policyQuery(name));
  const editing = useDraft(name, query.data?.saved);
  return (
    <Loaded query={query}>
      {({ summary, saved }) => {
        const document = editing.draft?.document ?? saved?.document;
        if (!document) return <Missing name={name} />;
        return <Editor document={document} summary={summary} saved={saved} editing={editing} />;
      }}
    </Loaded>
  );
}

export function PolicyPage() {
  const { name } = route.useParams();
  return <Named key={name} name={name} />;
}
