import type { Policy } from "@/shared/policy/document";

export interface Saved {
  document: Policy;
  etag: string;
  revision: number;
}

export interface Draft {
  /** The revision that the edits began from. A policy that was never saved has none. */
  base?: Saved;
  document: Policy;
  /** YAML that was typed and has not passed the check, so it is not in `document`. */
  source?: string;
}

const prefix = (user: string) => `floodwall.draft.v1/${encodeURIComponent(user)}/`;

export const draftKey = (user: string, policy: string) => prefix(user) + policy;

export function readDraft(key: string): Draft | undefined {
  const text = localStorage.getItem(key);
  return text === null ? undefined : JSON.parse(text);
}

/** False when the browser has no room for it. */
export function writeDraft(key: string, draft: Draft | undefined): boolean {
  try {
    if (draft) localStorage.setItem(key, JSON.stringify(draft));
    else localStorage.removeItem(key);
    return true;
  } catch {
    return false;
  }
}

/** The policies of which this user has a draft in this browser. */
export function draftNames(user: string): string[] {
  const start = prefix(user);
  return Object.keys(localStorage).flatMap((key) => (key.startsWith(start) ? key.slice(start.length) : []));
}
