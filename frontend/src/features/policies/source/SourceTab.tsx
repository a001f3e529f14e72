import { Box, Group, Text } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { skipToken, useQuery } from "@tanstack/react-query";
import { useEffect, useMemo, useState } from "react";
import { Copy } from "@/shared/components/Copy";
import { Failure } from "@/shared/components/Loaded";
import { Panel } from "@/shared/components/Panel";
import type { Policy } from "@/shared/policy/document";
import { type Checked, checkPolicy } from "../api";
import type { Editing } from "../draft/useDraft";
import { CodeEditor } from "./CodeEditor";
import { toYaml } from "./toYaml";

const NO_PROBLEMS: Checked["errors"] = [];
const PROBLEMS_SHOWN = 5;

async function checkSource(source: string, name: string): Promise<Checked> {
  const checked = await checkPolicy(source);
  if (!checked.document || checked.document.name === name) return checked;
  return { errors: [{ field: "name", message: `must stay ${name}: for another name, make a new policy` }] };
}

/** The draft as YAML. What is typed joins the draft once the server has read it without error. */
export function SourceTab({ document, editing }: { document: Policy; editing: Editing }) {
  const source = editing.draft?.source;
  // Text that was accepted stays as it was typed for as long as it spells the draft.
  const [accepted, setAccepted] = useState<{ source: string; spells: string }>();
  const spelled = useMemo(() => JSON.stringify(document), [document]);
  const typed = source ?? (accepted?.spells === spelled ? accepted.source : undefined);
  const text = useMemo(() => typed ?? toYaml(document), [typed, document]);

  const [settled] = useDebouncedValue(source, 400);
  const check = useQuery({
    queryKey: ["check-source", document.name, settled],
    queryFn: settled === undefined ? skipToken : () => checkSource(settled, document.name),
    gcTime: 0,
  });
  const current = source !== undefined && source === settled ? check.data : undefined;
  const { edit } = editing;
  useEffect(() => {
    const read = current?.document;
    if (!read || source === undefined) return;
    setAccepted({ source, spells: JSON.stringify(read) });
    edit(() => read);
  }, [current, source, edit]);

  const problems = current?.errors ?? NO_PROBLEMS;
  return (
    <Panel flush>
      <Group justify="space-between" px="md" py="xs" wrap="nowrap" align="flex-start">
        <Box role="status" aria-label="Check" className="wrap" mih={30} pt={4}>
          <Failure error={check.error} retry={check.refetch} />
          {problems.slice(0, PROBLEMS_SHOWN).map(({ line, field, message }) => (
            <Text key={field + message} c="fault">
              {[line && `Line ${line}`, field, message].filter(Boolean).join(": ")}
            </Text>
          ))}
          {editing.editable && !problems.length && !check.error && (
            <Text c="dimmed">
              {source === undefined
                ? "No errors. Comments are not saved: give a description instead."
                : "Checking…"}
            </Text>
          )}
        </Box>
        <Copy text={text} what="the YAML" />
      </Group>
      <CodeEditor
        label="Policy as YAML"
        text={text}
        problems={problems}
        onChange={editing.editable ? editing.type : undefined}
      />
    </Panel>
  );
}
