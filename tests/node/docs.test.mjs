// Each js and ts block of the README and the docs is a program of its own, and must end cleanly.
import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import ts from "typescript";

import { root, runProgram, tempDir } from "./support.mjs";

/** Checks the block against the package's published types, and gives it as JavaScript. */
function compile(source) {
  const path = join(tempDir(), "block.mts");
  writeFileSync(path, source);
  const program = ts.createProgram([path], {
    strict: true,
    target: ts.ScriptTarget.ES2022,
    module: ts.ModuleKind.Node16,
    lib: ["lib.es2022.d.ts"],
    typeRoots: [join(root, "node_modules/@types")],
    types: ["node"],
  });
  const ours = program.getSourceFiles().filter((file) => !file.fileName.includes("node_modules"));
  const problems = ours.flatMap((file) => ts.getPreEmitDiagnostics(program, file));
  assert.deepEqual(
    problems.map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, "\n")),
    [],
  );
  program.emit(program.getSourceFile(path));
  return readFileSync(path.replace(/mts$/, "mjs"), "utf8");
}

const pages = ["README.md", ...readdirSync(join(root, "docs")).map((name) => `docs/${name}`)];
for (const page of pages.filter((name) => name.endsWith(".md") && existsSync(join(root, name)))) {
  const text = readFileSync(join(root, page), "utf8");
  for (const block of text.matchAll(/^```(js|javascript|ts)\n(.*?)^```$/gms)) {
    const [, language, source] = block;
    test(`${page}, line ${text.slice(0, block.index).split("\n").length}`, async () => {
      const name = source.includes("require(") ? "main.cjs" : "main.mjs";
      const { ending } = await runProgram(language === "ts" ? compile(source) : source, { name });
      assert.equal(ending.status, 0, ending.stderr);
    });
  }
}
