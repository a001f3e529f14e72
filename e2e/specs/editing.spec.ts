import {
  button,
  dropUdp,
  field,
  fill,
  putInDraft,
  review,
  row,
  ruleNames,
  saveDraft,
  saveReviewed,
  tab,
} from "../support/editor";
import { expect, test } from "../support/fixtures";
import { expectGoodLooks } from "../support/looks";

const THREE = [dropUdp("one", 1), dropUdp("two", 2), { ...dropUdp("three", 3), mode: "observe" }];

test("rules are duplicated, reordered, disabled, searched and removed", async ({ page, stack }) => {
  await stack.savePolicy("edge", THREE);
  await page.goto("/policies/edge?tab=unknown");
  await expect(tab(page, "Rules")).toHaveAttribute("aria-selected", "true");
  const choose = async (rule: string, item: string) => {
    await button(page, `More for ${rule}`).click();
    await page.getByRole("menuitem", { name: item }).click();
  };
  await choose("one", "Duplicate");
  await expect(ruleNames(page)).toHaveText(["one", "one-copy", "two", "three"]);

  await button(page, "Move one").press("ArrowDown");
  await page.keyboard.press("ArrowDown");
  await expect(ruleNames(page)).toHaveText(["one-copy", "two", "one", "three"]);
  await button(page, "Move three").dragTo(row(page, "one-copy"), { targetPosition: { x: 200, y: 5 } });
  await expect(ruleNames(page)).toHaveText(["three", "one-copy", "two", "one"]);

  await choose("two", "Remove");
  await button(page, "Undo").click();
  await choose("one-copy", "Remove");
  for (const rule of ["two", "three", "three"]) await field(page, `Enable ${rule}`).press("Space");

  await field(page, "Search rules").fill("PORT 2");
  await expect(ruleNames(page)).toHaveText(["two"]);
  await saveDraft(page);
  expect(await stack.rulesOf("edge")).toEqual([THREE[2], { ...THREE[1], mode: "disabled" }, THREE[0]]);

  await field(page, "Search rules").fill("");
  await field(page, "Enable three").press("Space");
  await saveDraft(page);
  await page.reload();
  for (const rule of ["two", "three"]) await field(page, `Enable ${rule}`).press("Space");
  await saveDraft(page);
  expect(await stack.rulesOf("edge")).toEqual(THREE.toReversed());
});

test("the form takes what people paste, and shows errors beside the field", async ({ page, stack }) => {
  await stack.savePolicy("edge", THREE);
  await page.goto("/policies/edge");
  await button(page, "Add rule").click();
  const form = page.getByRole("dialog");
  await fill(form, {
    Name: "one",
    "Source addresses": "192.0.2.300, @nowhere",
    "Destination ports": "70000",
  });
  await button(form, "Put in draft").click();
  await expect(field(form, "Name")).toHaveAccessibleDescription(/another rule/);
  await expect(field(form, "Source addresses")).toHaveAccessibleDescription(/not an IP address/);
  await expect(field(form, "Destination ports")).toHaveAccessibleDescription(/too large/);
  await expectGoodLooks(page, "rule-form-errors");

  await fill(form, {
    Name: " Per Client ",
    "Source addresses": "@nowhere",
    "Destination ports": " 80, 443  1024:65535",
  });
  await expect(field(form, "Source addresses")).toHaveAccessibleDescription(/no list/);
  await fill(form, {
    "Source addresses": " 192.0.2.0/24 \n2001:DB8::1\n\n198.51.100.1 - 198.51.100.9\n",
    Protocol: "icmp",
  });
  await expect(form).toContainText("cannot hold together");
  await fill(form, { Protocol: " TCP ", Action: "rate_limit", Limit: "2.5k", Burst: "5,000", Expires: "2h" });
  await field(form, "Source").check();
  await fill(form, { "IPv4 source prefix": "/24" });
  await button(form, "Put in draft").click();
  await expect(row(page, "per-client")).toContainText(/in (2 h|1 h 5\d min)/);

  await saveDraft(page);
  expect((await stack.rulesOf("edge")).at(-1)).toEqual({
    name: "per-client",
    match: {
      protocol: "tcp",
      src: ["192.0.2.0/24", "2001:db8::1", "198.51.100.1-198.51.100.9"],
      dst_port: [80, 443, "1024-65535"],
    },
    action: "rate_limit",
    rate: { pps: 2500, burst: 5000, per: "source", prefix: { ipv4: 24 } },
    expires: expect.any(String),
  });
});

test("typed units and pasted columns are read as they were meant, or refused", async ({ page, stack }) => {
  await stack.savePolicy("edge", []);
  await page.goto("/policies");
  await page.getByRole("link", { name: "edge" }).first().click();
  await button(page, "Add rule").click();
  const form = page.getByRole("dialog");
  const expectReading = async (label: string, text: string, reading: RegExp) => {
    await fill(form, { [label]: text });
    await expect(field(form, label)).toHaveAccessibleDescription(reading);
  };
  await expectReading("Destination ports", "- 80\n- 443", /^Read as 80 or 443$/);
  await expectReading("Destination ports", "25,565", /write 25565, or 25, 565/);
  await expectReading("Destination ports", "27,015", /^Read as 27015$/);
  await expectReading("Destination ports", "80 # http\n443 # https", /^Read as 80 or 443$/);
  await expectReading("Expires", "3M", /minutes or months/);
  await fill(form, { Action: "syn_cookie" });
  await expectReading("Engage above (SYNs/s)", "5 Mbps", /counts bits/);
  await button(form, "Put in draft").click();
  await expect(form.getByRole("alert")).toContainText("Mend the fields");

  await fill(form, { Action: "rate_limit", Expires: "1.5h", Unit: "bps" });
  await expectReading("Limit", "200 pps", /^Read as 200 pps$/);
  await fill(form, { Unit: "bps" });
  await expectReading("Limit", "10 MBps", /^Read as 80.0 Mbit\/s$/);
  await fill(form, { Unit: "pps" });
  await expectReading("Limit", "100 kbit/s", /^Read as 100 kbit\/s$/);
  await expect(field(form, "Unit")).toHaveValue("bps");
  await expectGoodLooks(page, "rule-form-readings");

  const asked = page.waitForEvent("dialog");
  await page.evaluate(() => history.back());
  await (await asked).dismiss();
  await expect(field(form, "Limit")).toHaveValue("100 kbit/s");
  await button(form, "Put in draft").dblclick();
  await expect(form).toBeHidden();
  await expect(field(await review(page), "Changes").getByRole("list")).toContainText(/expires \d/);
  await button(await saveReviewed(page), "Back to the rules").click();
  expect(await stack.rulesOf("edge")).toMatchObject([
    { match: { dst_port: [80, 443] }, rate: { bps: 100_000 } },
  ]);
});

test("hosts are picked by label or by name", { tag: "@kernel" }, async ({ page, stack }) => {
  await page.goto("/policies");
  await button(page, "New policy").click();
  const form = page.getByRole("dialog");
  const hosts = field(form, "Hosts");
  await fill(form, { Name: "picked", Hosts: "role= site=fra" });
  await hosts.press("Enter");
  await expect(hosts).toHaveAccessibleDescription(/role has no value/);

  await hosts.fill("");
  await hosts.click();
  await expectGoodLooks(page, "host-picker");
  await page.getByRole("option", { name: "role=web" }).click();
  await expect(hosts).toHaveAccessibleDescription(/3 of 3 hosts/);
  await hosts.fill("TC");
  await page.getByRole("option", { name: "web-tc" }).click();
  await expect(hosts).toHaveAccessibleDescription(/1 of 3 hosts: web-tc/);
  await button(form, "Start the draft").click();
  await saveDraft(page);
  expect((await stack.call("GET", "/policies/picked")).hosts).toEqual({ "floodwall/host": "web-tc" });
});

test("the form spells flags, payloads, exceptions and cookie options", async ({ page, stack }) => {
  await stack.savePolicy("edge", []);
  await page.goto("/policies/edge");
  const form = page.getByRole("dialog");
  const addCondition = async (name: string) => {
    await button(form, "Add a condition").click();
    // Taking the focus may scroll the menu, and a click that began before would end on another item.
    await page.locator("[role=menu]:focus-within").getByRole("menuitem", { name }).click();
  };
  await button(page, "Add rule").click();
  await fill(form, {
    Action: "syn_cookie",
    "Destination ports": "443",
    "Engage above (SYNs/s)": "10k",
    "IPv4 MSS": "1400",
    Mode: "observe",
  });
  await addCondition("TCP flags");
  await fill(form, { SYN: "set", ACK: "clear" });
  await addCondition("IP version");
  await field(form, "IPv4").check();
  await button(form, "Add an exception").click();
  await fill(form.getByRole("group", { name: /^Except/ }), { "Source addresses": "192.0.2.1" });
  await expectGoodLooks(page, "rule-form");
  await button(form, "Put in draft").click();

  await button(page, "Add rule").click();
  await addCondition("Payload");
  await addCondition("IP length");
  await fill(form, {
    Name: "query",
    "Bytes in hex": "0xFF FF",
    Offset: "4",
    "IP length": "100:",
    Layer: "raw",
  });
  await button(form, "Put in draft").click();

  await button(page, "Add rule").click();
  await addCondition("DNS question");
  await addCondition("State");
  await field(form, "New").check();
  await fill(form, { Name: "dns", Names: "*.Example.com", Types: "ANY, 65", Direction: "Queries" });
  await expectGoodLooks(page, "rule-form-dns");
  await button(form, "Put in draft").click();

  await button(page, "Add rule").click();
  await addCondition("TCP window");
  await fill(form, {
    Name: "cap",
    Action: "connection_limit",
    "Most open connections": "3",
    "TCP window": "0",
  });
  await expectGoodLooks(page, "rule-form-cap");
  await button(form, "Put in draft").click();
  await putInDraft(page, "Hosts and priority", { Priority: "50", Interfaces: "eth0" });
  await expect(field(await review(page), "Changes").getByRole("list")).toContainText("IPv4 MSS 1400");
  await saveReviewed(page);

  expect(await stack.call("GET", "/policies/edge")).toMatchObject({ priority: 50, interfaces: ["eth0"] });
  expect(await stack.rulesOf("edge")).toEqual([
    {
      name: "syn-cookie-443",
      match: { family: "ipv4", dst_port: 443, tcp_flags: { set: ["syn"], clear: ["ack"] } },
      except: { src: "192.0.2.1" },
      action: "syn_cookie",
      cookie: { mss: { ipv4: 1400 }, above_pps: 10_000 },
      mode: "observe",
    },
    {
      name: "query",
      match: { length: "100-65535", payload: { offset: 4, hex: "ffff" } },
      action: "drop",
      layer: "raw",
    },
    {
      name: "dns",
      match: { dns: { type: ["any", 65], name: "*.example.com", response: false }, state: "new" },
      action: "drop",
    },
    {
      name: "cap",
      match: { tcp_window: 0 },
      action: "connection_limit",
      connections: { max: 3, per: "source" },
    },
  ]);
});

test("the YAML view and the table edit one draft", async ({ page, stack }) => {
  await stack.savePolicy("edge", THREE);
  await page.goto("/policies/edge");
  await putInDraft(page, "Drop UDP to port 1", { "Destination ports": "53" });
  await tab(page, "YAML").click();
  const source = field(page, "Policy as YAML");
  await expect(source).toContainText("match: {protocol: udp, dst_port: 53}");

  async function typeOver(port: number) {
    await source.press("ControlOrMeta+a");
    await page.keyboard.insertText(
      `version: 1\nname: edge\nhosts: {}\nrules:\n- name: typed\n  match: {dst_port: ${port}}\n  action: pass\n`,
    );
  }
  await typeOver(99999);
  await expect(field(page, "Check")).toContainText("Line 6: rules[0].match.dst_port: 99999 is too large");
  await page.reload();
  await expect(source).toContainText("99999");
  await expect(button(page, "Review and save")).toBeDisabled();
  await expectGoodLooks(page, "yaml");

  await typeOver(22);
  await tab(page, "Rules").click();
  await expect(row(page, "typed")).toContainText("Pass TCP or UDP to port 22");
});

test("every template is valid, is placed on every host, and spares QUIC", { tag: "@kernel" }, async ({
  page,
  stack,
}) => {
  await stack.savePolicy("edge", []);
  await page.goto("/policies/edge");
  const titles = [
    "Reflection ports",
    "Web server with cookies",
    "Authoritative DNS server",
    "DNS resolver",
    "Game server",
    "Minecraft server",
    "Bogons",
    "Invalid TCP flags",
  ];
  for (const title of titles) {
    await button(page, "Templates").click();
    if (title === "Bogons") await expectGoodLooks(page, "templates");
    await page.getByRole("region", { name: title }).getByRole("button").click();
    await expect(page.getByRole("dialog")).toBeHidden();
  }
  await saveDraft(page);
  await expect(page.getByText("3 applied")).toBeVisible();
  await expect(row(page, "tcp-missing-flags")).toContainText("XDP");
  await expectGoodLooks(page, "editor");
  // All that comes to the game's port counts against its sender's own allowance.
  for (const [src_port, dst_port, state, matched] of [
    [51234, 443, "new", []],
    [443, 51234, "established", []],
    [443, 27015, "established", [{ rule: "game-per-address" }]],
  ]) {
    const packet = { src: "198.18.1.1", protocol: "udp", src_port, dst_port, state, length: 1280 };
    expect(await stack.call("POST", "/trace", { host: "web-xdp", packet })).toMatchObject({
      verdict: "pass",
      matched,
    });
  }
});

test("4,096 rules draw no more rows than fit, and can still be searched and moved", async ({
  page,
  stack,
}) => {
  const rules = Array.from({ length: 4096 }, (_, index) => dropUdp(`rule-${index}`, 10_000 + index));
  await stack.savePolicy("large", rules, { hosts: { role: "none" } });
  await page.goto("/policies/large");
  await button(page, "Move rule-0").press("End");
  await expect(button(page, "Move rule-0")).toBeFocused();
  await expect(button(page, "Move rule-0")).toBeInViewport();
  await page.keyboard.press("ArrowUp");
  await expect(page.getByText("rule-0 is now rule 4095")).toBeAttached();
  expect(await ruleNames(page).count()).toBeLessThan(50);

  await field(page, "Search rules").fill("port 12345");
  await expect(ruleNames(page)).toHaveText(["rule-2345"]);
  await page.reload();
  await expect(page.getByRole("region", { name: "Draft" })).toContainText("1 unsaved change");
});
