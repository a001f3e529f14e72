import { randomUUID } from "node:crypto";
import { type BrowserContext, test as base, expect } from "@playwright/test";
import { AS_ROOT, HOSTS, Stack } from "./stack";

export { expect };

export async function signIn(context: BrowserContext, stack: Stack, name = stack.server.user) {
  const data = { name, password: stack.server.password };
  await expect(await context.request.post(`${stack.server.url}/api/v1/session`, { data })).toBeOK();
}

/** A new user with the stack's password. */
export async function addUser(stack: Stack, role: "viewer" | "operator"): Promise<string> {
  const name = `${role}-${randomUUID().slice(0, 6)}`;
  await stack.call("POST", "/users", { name, role, password: stack.server.password });
  return name;
}

interface TestFixtures {
  /** An option: the test gets a new installation with this many hosts, in place of the shared one. */
  ownHosts: number | undefined;
  stack: Stack;
  /** Any error in the browser's console fails the test, but for those that match a pattern pushed here. */
  expectedErrors: RegExp[];
}

/** A test that needs no stack. */
export const browserTest = base.extend<Pick<TestFixtures, "expectedErrors">>({
  expectedErrors: [
    async ({ context }, use) => {
      const [expected, errors]: [RegExp[], string[]] = [[], []];
      context.on("weberror", (error) => errors.push(String(error.error())));
      context.on("console", (message) => {
        if (message.type() === "error") errors.push(`${message.text()} (${message.location().url})`);
      });
      await use(expected);
      expect(errors.filter((error) => !expected.some((pattern) => pattern.test(error)))).toEqual([]);
    },
    { auto: true },
  ],
});

/** A test whose page is signed in to the stack as an admin. */
export const test = browserTest.extend<
  Omit<TestFixtures, "expectedErrors">,
  { sharedStack: () => Promise<Stack> }
>({
  sharedStack: [
    async ({}, use) => {
      let started: Promise<Stack> | undefined;
      await use(() => {
        started ??= Stack.start(AS_ROOT ? HOSTS.length : 0);
        return started;
      });
      await (await started)?.stop();
    },
    { scope: "worker" },
  ],
  ownHosts: [undefined, { option: true }],
  stack: async ({ ownHosts, sharedStack }, use) => {
    const stack = await (ownHosts === undefined ? sharedStack() : Stack.start(ownHosts));
    await use(stack);
    await (ownHosts === undefined ? stack.clear() : stack.stop());
  },
  baseURL: ({ stack }, use) => use(stack.server.url),
  context: async ({ context, stack }, use) => {
    await signIn(context, stack);
    await use(context);
  },
});

/** Chromium logs each refused request as an error, also one that a test provokes. */
export const refusal = (status: number) => new RegExp(`status of ${status} `);
