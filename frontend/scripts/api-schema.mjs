// Writes the API client's types from the server's OpenAPI document. With --check, fails if they are stale.
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import openapiTS, { astToString, COMMENT_HEADER } from "openapi-typescript";

const python = fileURLToPath(new URL("../../.venv/bin/python", import.meta.url));
const target = new URL("../src/shared/api/schema.d.ts", import.meta.url);

const document = execFileSync(python, ["-m", "floodwall_server.openapi"], { maxBuffer: 2 ** 26 });
const types =
  COMMENT_HEADER + astToString(await openapiTS(JSON.parse(document), { defaultNonNullable: false }));

if (!process.argv.includes("--check")) {
  writeFileSync(target, types);
} else if (readFileSync(target, "utf8") !== types) {
  console.error("The API client is stale: run `npm run api` in frontend/, and commit the result.");
  process.exit(1);
}
