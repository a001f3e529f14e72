import { button, putInDraft, review, row, saveReviewed, submitDialog } from "../support/editor";
import { expect, test } from "../support/fixtures";
import { expectGoodLooks } from "../support/looks";
import { HOSTS } from "../support/stack";

const LAYERS = { "web-xdp": "XDP", "web-tc": "tc", "web-nft": "nft ingress" };
const FLOOD = { name: "flood", kind: "udp", dst_port: 9000, rate: 1000, duration: "4m" };
const CLIENTS = { name: "web", kind: "clients", rate: 5, duration: "4m" };
const SOME_DROPPED = /[1-9][\d.]* k?pps dropped/;

test("a rule saved in the browser stops a flood on every host", { tag: "@kernel" }, async ({
  page,
  stack,
}) => {
  await stack.lab("start", { streams: [FLOOD, CLIENTS] });
  const unprotected = await stack.countFromNow();
  await expect.poll(async () => Math.min(...(await unprotected("flood", "reached")))).toBeGreaterThan(100);

  await page.goto("/policies");
  await submitDialog(page, "New policy", { Name: "Flood Guard", Hosts: "role=web" }, "Start the draft");
  await putInDraft(page, "Add rule", { Name: "flood", Protocol: "UDP", "Destination ports": "9000" });
  await expect(row(page, "flood")).toContainText("Drop UDP to port 9000");

  const dialog = await review(page);
  await expect(dialog.getByRole("heading", { name: "Reaches 3 hosts" })).toBeVisible();
  for (const host of HOSTS)
    await expect(dialog.getByRole("group", { name: `${host} on eth0` })).toContainText(LAYERS[host]);
  await expect(dialog.getByRole("group", { name: "web-tc on eth0" })).toContainText(
    "already has an XDP program",
  );
  await expect(dialog.getByRole("region", { name: "Effect on recent traffic" })).toContainText(
    /[1-9][\d.]*%/,
  );
  await expectGoodLooks(page, "review");

  const progress = await saveReviewed(page, { Message: "Stop the flood" });
  await expect(progress).toContainText("Revision 1 is in force on 3 of 3 hosts");
  await expectGoodLooks(page, "progress");
  await button(progress, "Back to the rules").click();
  await expect(row(page, "flood")).toContainText("XDPtcnft ingress");
  await expect(row(page, "flood")).toContainText(SOME_DROPPED);

  const since = await stack.countFromNow();
  await expect.poll(async () => Math.min(...(await since("flood", "sent")))).toBeGreaterThan(1000);
  await expect.poll(async () => Math.min(...(await since("web", "served")))).toBeGreaterThan(3);
  expect(await since("flood", "reached"), "what reached each host's socket").toEqual([0, 0, 0]);
  for (const host of HOSTS) {
    await page.goto(`/hosts/${host}`);
    await expect(row(page, "flood")).toContainText(`enforced${LAYERS[host]}`);
    await expect(row(page, "flood")).toContainText(SOME_DROPPED);
  }

  await stack.lab("start", { streams: [{ ...FLOOD, name: "more", rate: 4000 }] });
  await expect(row(page, "flood")).toContainText(/([2-9]|\d\d)\.\d+ kpps dropped/);
});
