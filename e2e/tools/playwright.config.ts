import { defineConfig } from "@playwright/test";
import tests from "../playwright.config";

// These take minutes each, and are no part of the test suite.
export default defineConfig({
  ...tests,
  testDir: ".",
  testMatch: ["screenshots.ts", "measure.ts"],
  timeout: 900_000,
});
