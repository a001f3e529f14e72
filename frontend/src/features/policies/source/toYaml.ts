import { Document, isPair, isScalar, visit } from "yaml";
import type { Policy } from "@/shared/policy/document";

const ON_ONE_LINE = new Set(["hosts", "interfaces", "match", "except", "rate", "cookie", "packet"]);

/** The policy as people write it: a rule's parts each on a line. */
export function toYaml(policy: Policy): string {
  const document = new Document(policy, { aliasDuplicateObjects: false });
  visit(document, {
    Collection(_, node, path) {
      const parent = path.at(-1);
      if (!isPair(parent) || !isScalar(parent.key) || !ON_ONE_LINE.has(String(parent.key.value))) return;
      node.flow = true;
    },
    Scalar(key, node) {
      // Bare, an IPv6 address or a run of hex digits reads as something else to some parsers.
      if (key !== "key" && typeof node.value === "string" && /^[\da-f]+$|:/.test(node.value))
        node.type = "QUOTE_DOUBLE";
    },
  });
  return document.toString({ lineWidth: 110, flowCollectionPadding: false });
}
