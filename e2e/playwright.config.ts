import { execSync } from "node:child_process";
import { defineConfig } from "@playwright/test";
import { AS_ROOT } from "./support/stack";

if (!AS_ROOT && process.env.CI) throw new Error("The browser tests need root for their lab hosts.");
if (!AS_ROOT && !process.env.TEST_WORKER_INDEX) {
  console.warn("Not root: the tests tagged @kernel are left out, as they need lab hosts with real agents.");
}

// Chromium draws its address bar with web pages, which costs seconds of CPU for each test's window.
const ADDRESS_BAR =
  "InitialWebUI,PreloadTopChromeWebUI,WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIReloadButton";
// The option replaces Playwright's own, of which these keep the browser from calling out or holding a paint back.
const BACKGROUND_WORK =
  "AimEnabled,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PaintHolding,PreconnectToSearch";

export default defineConfig({
  testDir: "specs",
  grepInvert: AS_ROOT ? undefined : /@kernel/,
  // The tests share one stack, and each leaves it as it found it.
  workers: 1,
  forbidOnly: Boolean(process.env.CI),
  reporter: "list",
  timeout: 240_000,
  expect: { timeout: 30_000 },
  use: {
    actionTimeout: 30_000,
    viewport: { width: 1440, height: 900 },
    timezoneId: "UTC",
    contextOptions: { reducedMotion: "reduce" },
    screenshot: "only-on-failure",
    // Without a GPU, emulating one costs several times the CPU.
    launchOptions: {
      args: ["--disable-gpu", `--disable-features=${ADDRESS_BAR},${BACKGROUND_WORK}`],
      executablePath: execSync("command -v chromium", { encoding: "utf8" }).trim(),
    },
  },
});
