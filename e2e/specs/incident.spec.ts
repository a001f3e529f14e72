import { readFile } from "node:fs/promises";
import { button, field, panel, row } from "../support/editor";
import { addUser, expect, signIn, test } from "../support/fixtures";
import { expectGoodLooks } from "../support/looks";
import { HOSTS } from "../support/stack";

// Incidents are never deleted, so this one gets an installation of its own.
test.use({ ownHosts: HOSTS.length });

const CLIENTS = { name: "web", kind: "clients", rate: 5, duration: "5m" };
const ATTACK = [
  { name: "ntp", kind: "reflection", service: "ntp", dst_port: 9000, rate: 1500, duration: "5m" },
  { name: "syn", kind: "syn", dst_port: 80, rate: 1000, duration: "5m" },
];

test("an attack of two vectors is stopped in two clicks, and the report shows it", {
  tag: "@kernel",
}, async ({ page, stack, context }) => {
  const situation = page.getByRole("region", { name: "Situation" });

  await test.step("ordinary traffic opens nothing", async () => {
    await stack.call("PUT", "/settings/detection", { default: { pps: 600 } });
    await stack.lab("start", { streams: [CLIENTS] });
    await page.goto("/");
    await expect(situation).toContainText("No attack detected");
    const since = await stack.countFromNow();
    await expect.poll(async () => Math.min(...(await since("web", "served")))).toBeGreaterThan(25);
    expect((await stack.call("GET", "/incidents")).items).toEqual([]);
  });

  await test.step("the attack opens one incident, with rules for both vectors", async () => {
    await stack.lab("start", { streams: ATTACK });
    await expect(situation).toContainText(
      /Under attack: (NTP reflection and SYN flood|SYN flood and NTP reflection) on 3 hosts/,
    );
    await expectGoodLooks(page, "overview-attack");
    await page.getByRole("link", { name: "Stop it" }).click();
    const suggested = panel(page, "Suggested rules");
    await expect(suggested).toContainText(/Drop new UDP.* from .*123/);
    await expect(suggested).toContainText(/Drops \d+% of the attack, and answers \d+% of it with cookies/);
    await expect(suggested).toContainText("Drops none of normal traffic");
    await expect(suggested.getByText("For web-nft, web-tc, web-xdp.")).toHaveCount(2);
    await expectGoodLooks(page, "incident-attack");
  });

  await test.step("the rules stop it, and real clients are served", async () => {
    await button(page, "Enforce 2 rules").click();
    for (const rule of ["ntp-reflection", "syn-flood"]) {
      await expect(row(panel(page, "Rules for this incident"), rule)).toContainText("3 enforced");
    }
    await expect(page.getByText("Being stopped", { exact: true })).toBeVisible();
    const since = await stack.countFromNow();
    await expect.poll(async () => Math.min(...(await since("web", "served")))).toBeGreaterThan(10);
    expect(await since("ntp", "reached")).toEqual([0, 0, 0]);
    expect(Math.min(...(await since("ntp", "sent")))).toBeGreaterThan(0);
    const latest = async () => (await stack.call("GET", "/incidents/1/traffic")).items.at(-1);
    await expect
      .poll(async () => (({ passed_pps, received_pps }) => passed_pps / received_pps)(await latest()))
      .toBeLessThan(0.1);
  });

  await test.step("the report keeps the story once the attack is over", async () => {
    await field(page, "Note").fill("<img src=x onerror=alert(1)> Told the provider.");
    await button(page, "Add note").dblclick();
    await expectGoodLooks(page, "incident-stopped");
    await stack.lab("stop", { names: ["ntp", "syn"] });
    await stack.call("PUT", "/settings/detection", { default: { pps: 600 }, close_after: "5s" });
    await expect(page.getByText("Ended", { exact: true })).toBeVisible();

    const downloading = page.waitForEvent("download");
    await page.getByRole("link", { name: "Samples (pcapng)" }).click();
    expect((await readFile(await (await downloading).path())).includes("during the attack")).toBe(true);

    await page.emulateMedia({ media: "print" });
    await expect(panel(page, "Timeline")).toContainText(
      /Detected.*Enforce ntp-reflection and syn-flood.*<img src=x.*Ended after 5s/,
    );
    await expect(panel(page, "Timeline").getByText("Told the provider.")).toHaveCount(1);
    for (const host of HOSTS) await expect(panel(page, "Timeline")).toContainText(`${host}: applied after`);
    await expect(panel(page, "Vectors")).toContainText("Aimed at 198.18.");
    await expect(page.getByRole("navigation")).toBeHidden();
    if (process.env.LOOKS_FOLDER) await page.pdf({ path: `${process.env.LOOKS_FOLDER}/incident-report.pdf` });
    await page.emulateMedia({ media: "screen" });
  });

  await test.step("an address finds it, and has a report of its own", async () => {
    await page.goto("/incidents");
    await field(page, "Attacked address").fill("198.18.0.9");
    await expect(page.getByText("No attack on 198.18.0.9")).toBeVisible();
    await field(page, "Attacked address").fill("198.18.0.1");
    await page.getByRole("link", { name: "Report for 198.18.0.1" }).click();
    await expect(panel(page, "Outcome")).toContainText(/Stopped after\d.*Stopped[\d.]+ k packets/);
    await expect(panel(page, "What was done")).toContainText("Drop, by an operator");
    await expect(page.getByRole("main")).not.toContainText("web-");
    await expectGoodLooks(page, "incident-address");
  });

  await test.step("a viewer reads it, and gets neither samples nor controls", async () => {
    await signIn(context, stack, await addUser(stack, "viewer"));
    await page.goto("/incidents");
    await expect(page.getByRole("row")).toHaveCount(2);
    await expectGoodLooks(page, "incidents");
    await page.getByRole("link", { name: /on 3 hosts/ }).click();
    await expect(panel(page, "Timeline")).toContainText("Told the provider");
    await expect(page.getByText(/pcapng|Add note|Remove|Suggested rules/)).toHaveCount(0);
  });
});

test("a host defends itself, a silent one is on the first line, and nothing that harms is ticked", {
  tag: "@kernel",
}, async ({ page, stack }) => {
  const situation = page.getByRole("region", { name: "Situation" });
  await stack.call("PUT", "/settings/detection", { default: { pps: 600 } });
  const queries = { name: "dns", kind: "udp", family: "ipv6", dst_port: 53, rate: 60, duration: "5m" };
  await stack.lab("start", { streams: [queries] });
  await page.goto("/settings?tab=incidents");
  const mitigation = panel(page, "Mitigation");
  await button(mitigation, "Mitigate automatically on some hosts").click();
  await button(mitigation, "Save").click();
  const since = await stack.countFromNow();
  await expect.poll(async () => Math.min(...(await since("dns", "reached")))).toBeGreaterThan(400);

  await test.step("the hosts stop a reflection, and a removed rule stays removed", async () => {
    const ssdp = {
      ...queries,
      name: "ssdp",
      kind: "reflection",
      service: "ssdp",
      dst_port: 9100,
      rate: 1500,
    };
    await stack.lab("start", { streams: [ssdp] });
    await page.goto("/");
    await expect(situation).toContainText("Attack is being stopped: SSDP reflection on 3 hosts");
    await page.getByRole("link", { name: "Open the incident" }).click();
    const rules = panel(page, "Rules for this incident");
    await expect(row(rules, "ssdp-reflection, automatic")).toContainText("3 enforced");
    await expectGoodLooks(page, "incident-automatic");
    await button(rules, "Remove ssdp-reflection").click();
    await button(page.getByRole("dialog"), "Remove").click();
    await expect(rules).toContainText("removed it");
    await expect(panel(page, "Suggested rules")).toContainText(
      "a person has removed a rule for this traffic",
    );
    await expect(page.getByText("Getting through", { exact: true })).toBeVisible();
    await stack.lab("stop", { names: ["ssdp"] });
  });

  await test.step("a flood that looks like the service gets an offer that names its harm", async () => {
    await stack.lab("start", { streams: [{ ...queries, name: "flood", rate: 2000 }] });
    const suggested = panel(page, "Suggested rules");
    await expect(suggested).toContainText(/No harmless rule stops this.*It would drop \d+% of UDP port 53/);
    await expect(suggested.getByRole("checkbox", { checked: true })).toHaveCount(0);
    await expect(button(suggested, "Enforce 0 rules")).toBeDisabled();
    await expectGoodLooks(page, "incident-harm");
  });

  await test.step("a host that is switched off is no calm", async () => {
    await stack.lab("run_agent", { hosts: ["web-tc"], arguments: ["off"] });
    await expect(row(panel(page, "Attacked hosts"), "web-tc")).toContainText("Not known");
    await page.goto("/");
    await expect(situation.getByRole("status")).toContainText("web-tc is switched off");
    await stack.lab("run_agent", { hosts: ["web-tc"], arguments: ["on"] });
  });
});
