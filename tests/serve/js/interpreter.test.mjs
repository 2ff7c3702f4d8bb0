import assert from "node:assert/strict";
import { test } from "node:test";

import { NotFoundError, Sandbox, TimeoutError } from "@e2b/code-interpreter";

import { create } from "./support.mjs";

test("cells share their state, and give output, values and errors", async (t) => {
  const sandbox = await create(t, {}, Sandbox);
  const lines = [];
  const first = await sandbox.runCode("import sys; x = 20; print('é'); sys.stderr.write('no'); x", {
    onStdout: (message) => lines.push(message.line),
  });
  assert.deepEqual([first.text, lines.join(""), first.logs.stderr.join("")], ["20", "é\n", "no"]);
  const failed = await sandbox.runCode("x += 1; 1 / 0");
  assert.equal(failed.error.name, "ZeroDivisionError");
  assert.match(failed.error.traceback, /1 \/ 0/);
  const third = await sandbox.runCode("x * 2");
  assert.deepEqual([third.text, third.executionCount], ["42", 3]);

  const rich = await sandbox.runCode("class A:\n  def _repr_html_(_): return '<b>a</b>'\nA()");
  assert.deepEqual([rich.results[0].html, rich.results[0].isMainResult], ["<b>a</b>", true]);

  const read = "import os; os.environ.get('ONCE', 'unset')";
  assert.match((await sandbox.runCode(read, { envs: { ONCE: "given" } })).text, /given/);
  assert.match((await sandbox.runCode(read)).text, /unset/);

  await assert.rejects(sandbox.runCode("while True: pass", { timeoutMs: 300 }), TimeoutError);
  assert.equal((await sandbox.runCode("x")).text, "21");
});

test("JavaScript and bash keep their state too", async (t) => {
  const sandbox = await create(t, {}, Sandbox);
  await sandbox.runCode("const n = await Promise.resolve(6)", { language: "javascript" });
  assert.equal((await sandbox.runCode("n * 7", { language: "javascript" })).text, "42");
  await sandbox.runCode("n=6", { language: "bash" });
  const echoed = await sandbox.runCode("echo $((n * 7))", { language: "bash" });
  assert.equal(echoed.logs.stdout.join(""), "42\n");
});

test("a context has its own state and directory, until it is restarted or removed", async (t) => {
  const sandbox = await create(t, {}, Sandbox);
  const context = await sandbox.createCodeContext({ cwd: "/tmp" });
  const ids = async () => (await sandbox.listCodeContexts()).map(({ id }) => id);
  assert((await ids()).includes(context.id));
  const first = await sandbox.runCode("import os; print(os.getcwd())", { context });
  assert.equal(first.logs.stdout.join(""), "/tmp\n");
  assert.equal((await sandbox.runCode("os")).error.name, "NameError");
  assert.equal((await sandbox.runCode("os", { context })).error, undefined);

  await sandbox.restartCodeContext(context);
  assert.equal((await sandbox.runCode("os", { context })).error.name, "NameError");
  await sandbox.removeCodeContext(context);
  assert(!(await ids()).includes(context.id));
  // After a refusal the client leaves its timer running, which would keep Node alive.
  await assert.rejects(sandbox.runCode("1", { context, requestTimeoutMs: 0 }), NotFoundError);
});
