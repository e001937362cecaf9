// Lints and type-checks every JavaScript file that `biome.json` does not leave out.
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";

const require = createRequire(import.meta.url);
/** @type {typeof import("typescript")} */
const ts = require("typescript");
process.chdir(path.join(import.meta.dirname, "../.."));

/** @type {string[]} */
const patterns = JSON.parse(readFileSync("biome.json", "utf8")).files.includes;
const wanted = patterns.filter((each) => !each.startsWith("!"));
const skipped = patterns.filter((each) => each.startsWith("!")).map((each) => each.slice(1));
const files = ts.sys.readDirectory(".", [".js", ".mjs"], skipped, wanted);

const lint = [require.resolve("@biomejs/biome/bin/biome"), "lint", "--error-on-warnings", ...files];
const linted = spawnSync(process.execPath, lint, { stdio: "inherit" });

// A skipped file that another imports still gives it its types, so `tsc` would report on both.
const program = ts.createProgram(files, {
  allowJs: true,
  checkJs: true,
  strict: true,
  // What comes from a skipped file has no declared type.
  noImplicitAny: false,
  noEmit: true,
  target: ts.ScriptTarget.ES2023,
  module: ts.ModuleKind.Preserve,
  types: ["node"],
  typeRoots: [path.join(require.resolve("@types/node/package.json"), "../..")],
  paths: { typescript: [path.join(require.resolve("typescript/package.json"), "..")] },
});
const faults = files.flatMap((file) => ts.getPreEmitDiagnostics(program, program.getSourceFile(file)));
process.stderr.write(ts.formatDiagnostics(faults, ts.createCompilerHost({})));
process.exitCode = linted.status === 0 && faults.length === 0 ? 0 : 1;
