import { expect, type Locator, type Page } from "@playwright/test";

export const button = (within: Page | Locator, name: string | RegExp) =>
  within.getByRole("button", { name, exact: true });
export const field = (within: Page | Locator, label: string) => within.getByLabel(label, { exact: true });
export const row = (within: Page | Locator, text: string) =>
  within.getByRole("row").filter({ hasText: text });
export const panel = (page: Page, name: string) => page.getByRole("region", { name, exact: true });
export const tab = (page: Page, name: string) => page.getByRole("tab", { name, exact: true });
export const ruleNames = (page: Page) => page.locator("[data-name]");

export const dropUdp = (name: string, port: number) => ({
  name,
  match: { protocol: "udp", dst_port: port },
  action: "drop",
});

/** Types into the fields with these labels, and chooses among the options of those that are selects. */
export async function fill(within: Locator, values: Record<string, string>) {
  for (const [label, value] of Object.entries(values)) {
    const input = field(within, label);
    const isSelect = await input.evaluate((element) => element.tagName === "SELECT");
    await (isSelect ? input.selectOption(value) : input.fill(value));
  }
}

/** Opens a dialog with one button, fills it in, and presses another. */
export async function submitDialog(
  page: Page,
  opener: string,
  values: Record<string, string>,
  submit: string,
) {
  await button(page, opener).click();
  const dialog = page.getByRole("dialog");
  await fill(dialog, values);
  await button(dialog, submit).click();
  return dialog;
}

export async function putInDraft(page: Page, opener: string, values: Record<string, string>) {
  await expect(await submitDialog(page, opener, values, "Put in draft")).toBeHidden();
}

export async function review(page: Page) {
  await button(page, "Review and save").click();
  return page.getByRole("dialog", { name: /^Review/ });
}

/** Saves from the open review, and gives the dialog with the hosts' progress. */
export async function saveReviewed(page: Page, values: Record<string, string> = {}) {
  await fill(page.getByRole("dialog"), values);
  await button(page, "Save").click();
  const progress = page.getByRole("dialog", { name: /^Saved/ });
  await expect(progress).toBeVisible();
  return progress;
}

export async function saveDraft(page: Page, values: Record<string, string> = {}) {
  await review(page);
  await button(await saveReviewed(page, values), "Back to the rules").click();
}
