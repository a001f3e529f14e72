import { FileInput, Group, SegmentedControl, SimpleGrid, Textarea, TextInput } from "@mantine/core";
import { IconUpload } from "@tabler/icons-react";
import { useMutation } from "@tanstack/react-query";
import { useState } from "react";
import { fieldRefusal } from "@/shared/api/client";
import { useCan } from "@/shared/api/session";
import { Form } from "@/shared/components/Form";
import { useFields } from "@/shared/components/useFields";
import { readName } from "@/shared/policy/pasted";
import { type List, previewList, type Source, saveList } from "./api";
import { Reading } from "./Reading";

interface Props {
  /** Left out for a new list, whose name must not be one of those `taken`. */
  list?: List;
  taken?: string[];
  onSaved: (name: string) => void;
  onCancel: () => void;
}

/** Two steps: the server shows what it read, and only then is the list saved. */
export function ListForm({ list, taken = [], onSaved, onCancel }: Props) {
  const admin = useCan("admin");
  const ways = list?.feed ? ["Subscribe"] : ["Paste", "Upload", ...(admin ? ["Subscribe"] : [])];
  const [way, setWay] = useState(ways[0]);
  const [file, setFile] = useState<File | null>(null);
  const step = useMutation({ mutationFn: (run: () => Promise<void>) => run() });
  const { values, bind, failure } = useFields(
    {
      name: list?.name ?? "",
      description: list?.description ?? "",
      text: "",
      "feed.url": list?.feed?.url ?? "",
      "feed.every": list?.feed?.every ?? "1h",
    },
    step.error,
  );
  const [preview, setPreview] = useState<{ of: unknown; reading: Awaited<ReturnType<typeof previewList>> }>();

  const name = readName(values.name.replace(/^\s*@/, ""));
  const feed = { url: values["feed.url"], every: values["feed.every"] };
  const content = way === "Upload" ? file : values.text.trim();
  const given = way === "Subscribe" ? JSON.stringify(feed) : content;
  const reading = preview?.of === given ? preview?.reading : undefined;
  const ready = Boolean(reading) || !given;

  async function next() {
    if (taken.includes(name)) throw fieldRefusal("name", "there is already a list of this name");
    const source: Source | undefined =
      way === "Subscribe" ? { feed } : content ? { content: new Blob([content]) } : undefined;
    if (source && !reading) return setPreview({ of: given, reading: await previewList(name, source) });
    await saveList(name, values.description.trim() || null, source);
    onSaved(name);
  }

  return (
    <Form
      submit={ready ? "Save" : "Preview"}
      onSubmit={() => step.mutate(next)}
      onCancel={onCancel}
      pending={step.isPending}
      failure={failure}
    >
      <SimpleGrid cols={{ base: 1, xs: list ? 1 : 2 }} spacing="sm">
        {!list && (
          <TextInput
            label="Name"
            description={`Rules name it as @${name || "name"}`}
            required
            data-autofocus
            {...bind("name")}
          />
        )}
        <TextInput label="Description" {...bind("description")} />
      </SimpleGrid>
      {ways.length > 1 && (
        <SegmentedControl
          aria-label="Where the addresses come from"
          data={ways}
          value={way}
          onChange={setWay}
        />
      )}
      {way === "Paste" && (
        <Textarea
          label="Addresses"
          placeholder={"192.0.2.0/24\n2001:db8::1\n198.51.100.7-198.51.100.20"}
          description={`Addresses, networks or ranges, as plain text, CSV or JSON.${list ? " They replace the list's content; left empty, it stays." : ""}`}
          rows={6}
          resize="vertical"
          spellCheck={false}
          {...bind("text")}
        />
      )}
      {way === "Upload" && (
        <FileInput
          label="File"
          placeholder="Choose a file"
          description="Plain text, CSV or JSON."
          leftSection={<IconUpload size={16} />}
          value={file}
          onChange={setFile}
        />
      )}
      {way === "Subscribe" && (
        <Group gap="sm" align="flex-start">
          <TextInput label="URL" placeholder="https://" required flex="1 1 14rem" {...bind("feed.url")} />
          <TextInput label="Refresh every" w="7rem" {...bind("feed.every")} />
        </Group>
      )}
      {reading && <Reading reading={reading} />}
    </Form>
  );
}
