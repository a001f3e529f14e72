import { readFileSync } from "node:fs";
import AxeBuilder from "@axe-core/playwright";
import { expect, type Page } from "@playwright/test";

const AXE = readFileSync(new URL("../node_modules/axe-core/axe.min.js", import.meta.url), "utf8");
const DESK = { width: 1440, height: 900 };
const PHONE = { width: 375, height: 740 };
const LOOKS = [
  { name: "dark", colorScheme: "dark", viewport: DESK, rules: ["color-contrast", "link-in-text-block"] },
  { name: "phone", colorScheme: "light", viewport: PHONE },
  { name: "light", colorScheme: "light", viewport: DESK },
] as const;

/** Colours in mid-transition have no meaningful contrast. */
const isAtRest = () => !document.getAnimations().some((animation) => animation instanceof CSSTransition);

/** Whatever is wider than the screen, or than the dialog that holds it. */
function sidewaysScrollers(): string[] {
  return [document.documentElement, ...document.querySelectorAll("[role=dialog]")]
    .filter((element) => element.scrollWidth > element.clientWidth + 1)
    .map((element) => `${element.tagName} is ${element.scrollWidth} wide`);
}

function cutButtons(): string[] {
  return [...document.querySelectorAll(".mantine-Button-label")]
    .filter((label) => label.scrollWidth > label.clientWidth + 1)
    .map((label) => `the button "${label.textContent}" is cut off`);
}

async function faultsOf(page: Page, look: (typeof LOOKS)[number]): Promise<string[]> {
  await page.waitForFunction(isAtRest);
  // Loading axe takes longer than most checks, so a page that has it is sent an empty script.
  const axeSource = (await page.evaluate(() => "axe" in window)) ? ";" : AXE;
  const axe = new AxeBuilder({ page, axeSource }).setLegacyMode().options({ resultTypes: ["violations"] });
  if ("rules" in look) axe.withRules([...look.rules]);
  const findings = (await axe.analyze()).violations
    .filter(({ impact }) => impact === "serious" || impact === "critical")
    .flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`));
  return [...findings, ...(await page.evaluate(sidewaysScrollers)), ...(await page.evaluate(cutButtons))];
}

async function photograph(page: Page, path: string) {
  const fullPage = !(await page.getByRole("dialog").count());
  // The sticky header would otherwise stand in the middle of the picture.
  if (fullPage) await page.evaluate(() => scrollTo(0, 0));
  await page.screenshot({ path, fullPage });
}

/**
 * Checks the page as it stands in dark, at a phone's width and in light: no serious axe finding, no
 * sideways scrolling, and no button cut off. With LOOKS_FOLDER set, it leaves a screenshot of each there.
 */
export async function expectGoodLooks(page: Page, title: string) {
  await expect(page.getByRole("status", { name: "Loading" })).toHaveCount(0);
  for (const look of LOOKS) {
    await page.emulateMedia({ colorScheme: look.colorScheme });
    await page.setViewportSize(look.viewport);
    await expect(page.locator("html")).toHaveAttribute("data-mantine-color-scheme", look.colorScheme);
    // A live page may be caught in mid-change, such as a fading tooltip. A real fault is there twice.
    let faults = await faultsOf(page, look);
    if (faults.length) faults = await faultsOf(page, look);
    expect.soft(faults, `${title}, ${look.name}`).toEqual([]);
    const folder = process.env.LOOKS_FOLDER;
    if (folder) await photograph(page, `${folder}/${title}-${look.name}.png`);
  }
}
