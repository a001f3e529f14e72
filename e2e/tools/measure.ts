/** What the dashboard costs the browser at scale. It prints figures, and judges none. */

import type { Page } from "@playwright/test";
import { button, dropUdp, field, review, ruleNames } from "../support/editor";
import { expect, test } from "../support/fixtures";

const HOSTS = 200;
const MINUTES = 10;
const RULES = 4096;

test.use({ ownHosts: 0 });

/** Reads the page's memory after a collection, and the CPU time of its main thread so far. */
async function meter(page: Page) {
  const session = await page.context().newCDPSession(page);
  await session.send("Performance.enable", { timeDomain: "threadTicks" });
  const read = async () =>
    Object.fromEntries((await session.send("Performance.getMetrics")).metrics.map((m) => [m.name, m.value]));
  return {
    cpuMs: async () => (await read()).TaskDuration * 1000,
    async memory() {
      await session.send("HeapProfiler.collectGarbage");
      const { JSHeapUsedSize, Nodes, JSEventListeners } = await read();
      return {
        "heap MB": Number((JSHeapUsedSize / 1e6).toFixed(1)),
        nodes: Nodes,
        listeners: JSEventListeners,
      };
    },
  };
}

/** The lengths of the frames that took over 50 ms in the next while. */
const longFrames = (page: Page, milliseconds: number) =>
  page.evaluate(async (wait) => {
    const lengths: number[] = [];
    const observer = new PerformanceObserver((list) => {
      lengths.push(...list.getEntries().map(({ duration }) => Math.round(duration)));
    });
    observer.observe({ type: "long-animation-frame" });
    await new Promise((resolve) => setTimeout(resolve, wait));
    observer.disconnect();
    return lengths;
  }, milliseconds);

test(`the overview, for ${MINUTES} minutes with ${HOSTS} simulated hosts`, async ({ page, stack }) => {
  // Simulated hosts report traffic on every rule that has one of these names.
  const rules = Array.from({ length: 20 }, (_, index) => dropUdp(`rule-${index}`, 1000 + index));
  await stack.savePolicy("simulated", rules, { hosts: { role: "simulated" } });
  await stack.lab("simulate", { count: HOSTS });
  await page.goto("/");
  const situation = page.getByRole("region", { name: "Situation" });
  await expect(situation).toContainText(`${HOSTS} hosts report`);
  const { cpuMs, memory } = await meter(page);
  const minutes = [];
  for (let minute = 1; minute <= MINUTES; minute++) {
    const before = await cpuMs();
    const frames = await longFrames(page, 60_000);
    minutes.push({
      minute,
      "CPU ms/s": Math.round(((await cpuMs()) - before) / 60),
      "frames over 50 ms": frames.length,
      "longest ms": Math.max(0, ...frames),
      ...(await memory()),
    });
  }
  console.table(minutes);
  await expect(situation).toContainText(`${HOSTS} hosts report`);
});

test(`the rule table, at ${RULES} rules`, async ({ page, stack }) => {
  const rules = Array.from({ length: RULES }, (_, index) => dropUdp(`rule-${index}`, 10_000 + index));
  await stack.savePolicy("large", rules);
  await page.goto("/policies");
  const { cpuMs } = await meter(page);
  const steps: Record<string, object> = {};
  async function step(name: string, times: number, action: (turn: number) => Promise<unknown>) {
    const [cpu, began] = [await cpuMs(), performance.now()];
    for (let turn = 0; turn < times; turn++) {
      await action(turn);
      await page.evaluate(() => new Promise(requestAnimationFrame));
    }
    steps[name] = {
      "ms each": Math.round((performance.now() - began) / times),
      "CPU ms each": Math.round(((await cpuMs()) - cpu) / times),
    };
  }
  await step("open", 1, async () => {
    await page.getByRole("link", { name: "large" }).click();
    await ruleNames(page).first().waitFor();
  });
  await button(page, "Move rule-0").focus();
  await step("move by one", 40, () => page.keyboard.press("ArrowDown"));
  await step("scroll by 100 px", 100, () => page.evaluate(() => scrollBy(0, 100)));
  await field(page, "Search rules").focus();
  await step("type a letter of a search", 10, (turn) => page.keyboard.press("port 12345"[turn]));
  await expect(ruleNames(page)).toHaveText(["rule-2345"]);
  await step("review", 1, async () => (await review(page)).getByRole("alert").first().waitFor());
  console.table(steps);
});
