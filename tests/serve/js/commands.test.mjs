import assert from "node:assert/strict";
import { test } from "node:test";

import { CommandExitError, InvalidArgumentError, NotFoundError, TimeoutError } from "e2b";

import { create, eventually, output } from "./support.mjs";

test("a command has the user, directory and variables that it asks for", async (t) => {
  const sandbox = await create(t, { envs: { A: "sandbox's", B: "sandbox's" } });
  assert.equal(await output(sandbox, "echo $(whoami) $HOME $PWD"), "user /home/user /home/user\n");
  const options = { user: "root", cwd: "/tmp", envs: { B: "$(own) é" } };
  assert.equal(
    await output(sandbox, 'echo $(id -u) $PWD $A "$B"', options),
    "0 /tmp sandbox's $(own) é\n",
  );
  await assert.rejects(sandbox.commands.run("true", { cwd: "/absent" }), InvalidArgumentError);
});

test("a failure has its status and both outputs", async (t) => {
  const sandbox = await create(t);
  const error = await sandbox.commands.run("echo out; echo err >&2; exit 3").catch((e) => e);
  assert(error instanceof CommandExitError, error);
  assert.deepEqual([error.exitCode, error.stdout, error.stderr], [3, "out\n", "err\n"]);
});

test("long output arrives whole, with characters that span two pieces", async (t) => {
  const sandbox = await create(t);
  assert.equal(await output(sandbox, "yes 🙂é | head -n 200000"), "🙂é\n".repeat(200_000));
});

test("a command streams, takes input, and outlives its connection", async (t) => {
  const sandbox = await create(t);
  let seen = "";
  const onStdout = (piece) => void (seen += piece);
  const first = await sandbox.commands.run("cat", { background: true, stdin: true, onStdout });
  await first.sendStdin("one\n");
  await eventually(() => seen === "one\n");
  await first.disconnect();

  const [listed, ...others] = await sandbox.commands.list();
  assert.deepEqual([listed.pid, listed.args.at(-1), others], [first.pid, "cat", []]);
  const second = await sandbox.commands.connect(first.pid);
  await sandbox.commands.sendStdin(first.pid, "two\n");
  await sandbox.commands.closeStdin(first.pid);
  const result = await second.wait();
  assert.equal(result.exitCode, 0);
  assert.match(result.stdout, /two\n$/);
});

test("a command ends when it is killed, and at its timeout", async (t) => {
  const sandbox = await create(t);
  const handle = await sandbox.commands.run("sleep 600", { background: true });
  assert.equal(await handle.kill(), true);
  await assert.rejects(handle.wait(), (e) => e instanceof CommandExitError && e.exitCode === -1);
  assert.equal(await sandbox.commands.kill(handle.pid), false);
  await assert.rejects(sandbox.commands.connect(handle.pid), NotFoundError);

  await assert.rejects(sandbox.commands.run("sleep 600", { timeoutMs: 200 }), TimeoutError);
  await eventually(async () => (await sandbox.commands.list()).length === 0);
});

test("a terminal has a size, takes keys, and can be joined again", async (t) => {
  const sandbox = await create(t);
  let screen = "";
  const onData = (bytes) => void (screen += Buffer.from(bytes));
  const first = await sandbox.pty.create({ cols: 91, rows: 17, envs: { WORD: "set" }, onData });
  const type = (keys) => sandbox.pty.sendInput(first.pid, Buffer.from(keys));
  await type("echo $(stty size) $WORD\n");
  await eventually(() => screen.includes("17 91 set"));
  await first.disconnect();

  const second = await sandbox.pty.connect(first.pid, { onData });
  await sandbox.pty.resize(first.pid, { cols: 120, rows: 40 });
  await type("sh -c 'stty size; exec sleep 600'\n");
  await eventually(() => screen.includes("40 120"));
  await type("\x03");
  await type("exit 7\n");
  await assert.rejects(second.wait(), { exitCode: 7 });

  const other = await sandbox.pty.create({ cols: 80, rows: 24, onData });
  assert.equal(await sandbox.pty.kill(other.pid), true);
  await assert.rejects(other.wait(), CommandExitError);
});
