import { api, type Schemas, unwrap } from "@/shared/api/client";
import { named } from "@/shared/api/queries";

export type List = Schemas["ListDetail"];
type Feed = Schemas["FeedInput"];

/** Where a list's addresses come from. */
export type Source = { content: Blob } | { feed: Feed };

// A file goes as the bytes that it holds: reading them is the server's work.
const asFile = (content: Blob) => ({
  body: "",
  bodySerializer: () => content,
  headers: { "Content-Type": "text/plain" },
});

function putList(name: string, body: Schemas["ListInput"], dry_run = false) {
  return unwrap(api.PUT("/api/v1/lists/{name}", { params: { path: { name }, query: { dry_run } }, body }));
}

export function previewList(name: string, source: Source): Promise<Schemas["ListReading"]> {
  return "feed" in source
    ? putList(name, source, true)
    : unwrap(api.POST("/api/v1/list-preview", asFile(source.content)));
}

/** Without a `source`, the list keeps its addresses. */
export async function saveList(name: string, description: string | null, source: Source | undefined) {
  if (source && "feed" in source) return putList(name, { description, ...source });
  if (source)
    await unwrap(api.PUT("/api/v1/lists/{name}/content", { ...named(name), ...asFile(source.content) }));
  return putList(name, { description });
}
