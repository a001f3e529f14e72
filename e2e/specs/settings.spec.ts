import { button, field, row, submitDialog, tab } from "../support/editor";
import { expect, refusal, test } from "../support/fixtures";
import { expectGoodLooks } from "../support/looks";

test("an admin manages networks, users and tokens, and the audit log records it", async ({
  page,
  stack,
  request,
  expectedErrors,
}) => {
  expectedErrors.push(refusal(422));
  await page.goto("/settings");
  const management = page.getByRole("region", { name: "Management networks" });
  const networks = management.getByRole("textbox");
  await networks.fill("0.0.0.0/0");
  await button(management, "Save").click();
  await expect(networks).toHaveAccessibleDescription(/wider than/);
  await networks.fill(" 192.0.2.1/28, 2001:DB8::/64");
  await button(management, "Save").click();
  await expect(networks).toHaveValue("192.0.2.0/28\n2001:db8::/64");
  await expectGoodLooks(page, "settings-networks");
  await stack.call("PUT", "/settings/management-networks", { networks: [] });

  await tab(page, "Users").click();
  await submitDialog(
    page,
    "Add a user",
    { Name: "Night-Shift", "New password": "a long enough phrase" },
    "Add",
  );
  await submitDialog(page, "Edit night-shift", { Role: "operator" }, "Save");
  await expect(row(page, "night-shift")).toContainText("operator");
  await expectGoodLooks(page, "settings-users");
  await submitDialog(page, "Delete night-shift", {}, "Delete");
  await expect(row(page, "night-shift")).toBeHidden();

  await tab(page, "API tokens").click();
  const dialog = await submitDialog(page, "Make a token", { Name: "monitoring", Scopes: "hosts" }, "Make");
  const headers = { Authorization: `Bearer ${await dialog.getByText(/^fw_/).innerText()}` };
  await button(dialog, "Done").click();
  await expect(await request.get("/api/v1/hosts", { headers })).toBeOK();
  await expectGoodLooks(page, "settings-tokens");
  await submitDialog(page, "Revoke monitoring", {}, "Revoke");
  await expect(row(page, "monitoring")).toBeHidden();
  expect((await request.get("/api/v1/hosts", { headers })).status()).toBe(401);

  await page.getByRole("link", { name: "Audit log" }).click();
  await field(page, "Filter by target").fill("night-shift");
  await expect(row(page, stack.server.user)).toHaveText([/user\.delete/, /user\.update/, /user\.create/]);
  await expectGoodLooks(page, "audit");
  await button(page, "Details of user.update night-shift").click();
  await expect(page.getByRole("region", { name: "After" })).toContainText("operator");
});
