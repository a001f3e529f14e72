import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { stripVTControlCharacters } from "node:util";
import { expect } from "@playwright/test";

export const commandPath = (name: string) =>
  fileURLToPath(new URL(`../../.venv/bin/${name}`, import.meta.url));

/** Keeps a command running for as long as `use` takes, which gets the groups of what it printed. */
export async function running(
  name: string,
  parameters: string[],
  greeting: RegExp,
  use: (groups: string[]) => Promise<void>,
) {
  const child = spawn(commandPath(name), parameters);
  const ended = once(child, "exit");
  let printed = "";
  for (const stream of [child.stdout, child.stderr])
    stream.on("data", (text) => (printed += stripVTControlCharacters(String(text))));
  try {
    await expect.poll(() => printed, { timeout: 120_000 }).toMatch(greeting);
    await use(greeting.exec(printed)?.slice(1) ?? []);
  } finally {
    child.kill();
    await ended;
  }
}
