import react from "@vitejs/plugin-react";
import { defineConfig } from "vitest/config";

export default defineConfig({
  plugins: [react()],
  resolve: { tsconfigPaths: true },
  // The server puts each response's own nonce in place of this word.
  html: { cspNonce: "__CSP_NONCE__" },
  build: {
    outDir: "../backend/floodwall_server/static",
    emptyOutDir: true,
    // The Content-Security-Policy allows no data: fonts.
    assetsInlineLimit: 0,
    reportCompressedSize: false,
    // What counts is the first load, gzipped, which a browser test holds under 400 kB.
    chunkSizeWarningLimit: 1000,
  },
  server: { proxy: { "/api": process.env.FLOODWALL_SERVER ?? "http://127.0.0.1:8080" } },
  test: { env: { TZ: "UTC" } },
});
