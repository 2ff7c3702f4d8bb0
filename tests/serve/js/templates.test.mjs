import assert from "node:assert/strict";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";

import { BuildError, Template, waitForFile } from "e2b";

import { create, output } from "./support.mjs";

test("a built template has its files and settings, and starts its command", async (t) => {
  const context = await mkdtemp(join(tmpdir(), "sbx-context-"));
  t.after(() => rm(context, { recursive: true }));
  await mkdir(join(context, "app"));
  await writeFile(join(context, "app/greet"), '#!/bin/sh\necho "hello, $1"\n', { mode: 0o755 });
  const template = Template({ fileContextPath: context })
    .fromTemplate("base")
    .copy("app", "/home/user/app")
    .setWorkdir("/home/user/app")
    .setEnvs({ WHO: "build" })
    .runCmd('./greet "$WHO" | tee built')
    .setStartCmd("./greet start >new && mv new started", waitForFile("/home/user/app/started"));

  assert.equal(await Template.exists("greeter"), false);
  const log = [];
  await Template.build(template, "greeter", { onBuildLogs: ({ message }) => log.push(message) });
  assert.match(log.join("\n"), /hello, build/);
  assert.equal(await Template.exists("greeter"), true);
  const sandbox = await create(t, { template: "greeter" });
  assert.equal(await output(sandbox, "cat built started"), "hello, build\nhello, start\n");
});

test("a step that fails gives a BuildError, and no template", async () => {
  const template = Template().fromTemplate("base").runCmd("exit 9");
  await assert.rejects(Template.build(template, "broken"), BuildError);
  assert.equal(await Template.exists("broken"), false);
});
