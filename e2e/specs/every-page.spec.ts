import { gzipSync } from "node:zlib";
import { button, dropUdp, field, row, tab } from "../support/editor";
import { addUser, expect, signIn, test } from "../support/fixtures";
import { expectGoodLooks } from "../support/looks";

const HOSTILE = `<img src=x onerror="document.title='hit'"></script>{{7*7}}'&amp;${"W".repeat(120)}`;
const FIRST_LOAD_BYTES = 400_000;

test("a viewer sees no control that they cannot use", { tag: "@kernel" }, async ({
  page,
  context,
  stack,
}) => {
  await stack.call("PUT", "/lists/bad", { entries: ["203.0.113.0/24"] });
  await stack.savePolicy("edge", [dropUdp("one", 1)]);
  await stack.call("PUT", "/policies/edge?confirm_within=1h", {
    ...(await stack.call("GET", "/policies/edge")),
    priority: 5,
  });
  await signIn(context, stack, await addUser(stack, "viewer"));

  /** Each page, something that shows once it has loaded, and the buttons that a viewer can use there. */
  const pages: [path: string, text: string, buttons?: RegExp][] = [
    ["/policies", "awaits confirmation"],
    ["/policies/edge", "Unless it is kept"],
    ["/policies/edge?tab=hosts", "web-xdp"],
    ["/policies/edge?tab=history", "priority", /^Revision \d/],
    ["/policies/edge?tab=yaml", "dst_port", /^Copy$/],
    ["/lists", "@bad"],
    ["/lists/bad", "No single entries"],
    ["/hosts", "web-xdp"],
    ["/hosts/web-xdp", "Rules by layer", /^(Trace|Show more.*)$/],
    ["/settings", "An admin can name them"],
  ];
  for (const [path, text, usable] of pages) {
    await page.goto(path);
    await expect(page.getByRole("main")).toContainText(text);
    const buttons = await page.getByRole("main").getByRole("button").allInnerTexts();
    expect(
      buttons.filter((label) => !usable?.test(label)),
      path,
    ).toEqual([]);
    await expect(page.getByRole("switch").or(button(page, "Block an address"))).toHaveCount(0);
  }
  await expect(tab(page, "Users").or(page.getByRole("textbox"))).toHaveCount(0);
});

test("hostile text stays text, under a strict Content-Security-Policy", { tag: "@kernel" }, async ({
  page,
  stack,
}) => {
  const label = HOSTILE.slice(0, 60);
  await stack.call("PUT", "/lists/bad", { description: HOSTILE, entries: ["203.0.113.0/24"] });
  await stack.call("POST", "/lists/bad/entries", { add: ["192.0.2.1"], comment: HOSTILE });
  await stack.call("PATCH", "/hosts/web-nft", { labels: { role: "web", note: label } });
  const rules = [{ ...dropUdp("constructor", 1), description: HOSTILE }];
  const policy = { version: 1, name: "a.html", description: HOSTILE, hosts: { note: label }, rules };
  await stack.call("PUT", `/policies/a.html?message=${encodeURIComponent(HOSTILE)}`, policy);

  const paths = [
    "policies",
    "policies/a.html",
    "policies/a.html?tab=history",
    "lists",
    "lists/bad",
    "hosts",
    "hosts/web-nft",
    "audit",
  ];
  for (const path of paths) {
    const reply = await page.goto(`/${path}`);
    expect(reply?.headers()["content-security-policy"]).toMatch(/^(?!.*unsafe-)default-src 'self'/);
    await expect(page.getByRole("main")).toContainText(label);
    await expect(page.locator("main img")).toHaveCount(0);
    if (["policies", "lists", "policies/a.html"].includes(path))
      await expectGoodLooks(page, `hostile-${path.replace("/", "-")}`);
  }
  await page.goto("/policies/a.html");
  await row(page, "constructor").getByTitle("Edit").click();
  await expect(field(page, "Description")).toHaveValue(HOSTILE);
  await stack.call("PATCH", "/hosts/web-nft", { labels: { role: "web" } });
});

for (const [path, text] of [
  ["/", "Overview"],
  ["/policies/edge", "Drop UDP"],
]) {
  test(`the first load of ${path} is under 400 kB gzipped, and all from the server`, async ({
    page,
    stack,
  }) => {
    await stack.savePolicy("edge", [dropUdp("one", 1)]);
    const sizes: Promise<number>[] = [];
    const origins = new Set<string>();
    page.on("request", (request) => origins.add(new URL(request.url()).origin));
    page.on("response", (reply) => {
      if (!reply.url().includes("/api/")) sizes.push(reply.body().then((body) => gzipSync(body).length));
    });
    await page.goto(path);
    await expect(page.getByRole("main")).toContainText(text);
    await page.evaluate(() => document.fonts.ready);
    const total = (await Promise.all(sizes)).reduce((sum, size) => sum + size);
    console.log(`The first load of ${path} is ${Math.round(total / 1000)} kB gzipped.`);
    expect(total).toBeLessThan(FIRST_LOAD_BYTES);
    expect([...origins]).toEqual([stack.server.url]);
  });
}
