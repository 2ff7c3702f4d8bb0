import assert from "node:assert/strict";
import { test } from "node:test";

import {
  AuthenticationError,
  RateLimitError,
  Sandbox,
  SandboxNotFoundError,
  TimeoutError,
  Volume,
} from "e2b";

import { create, eventually, output } from "./support.mjs";

test("a listing filters, and comes in pages", async (t) => {
  const metadata = { "the job": "a&b=é%" };
  const ids = [];
  for (let i = 0; i < 3; i++) ids.push((await create(t, { metadata })).sandboxId);
  await create(t, { metadata: { "the job": "another" } });
  const pages = [];
  for (const list = Sandbox.list({ query: { metadata }, limit: 2 }); list.hasNext;) {
    pages.push((await list.nextItems()).map((info) => info.sandboxId));
  }
  assert.deepEqual(pages, [[ids[2], ids[1]], [ids[0]]]);

  await Sandbox.pause(ids[1]);
  const paused = await Sandbox.list({ query: { metadata, state: ["paused"] } }).nextItems();
  assert.deepEqual(
    paused.map((info) => [info.sandboxId, info.metadata]),
    [[ids[1], metadata]],
  );
});

test("at its timeout a sandbox ends, or pauses and wakes on use", async (t) => {
  const ending = await create(t, { timeoutMs: 600_000 });
  const { startedAt, endAt } = await ending.getInfo();
  assert.equal(Math.round((endAt - startedAt) / 60_000), 10);
  const pausing = await create(t, { lifecycle: { onTimeout: "pause", autoResume: true } });
  await pausing.files.write("kept", "yes");
  await Promise.all([ending.setTimeout(1000), pausing.setTimeout(1000)]);

  await eventually(async () => !(await ending.isRunning()));
  await assert.rejects(ending.getInfo(), SandboxNotFoundError);
  await eventually(async () => (await pausing.getInfo()).state === "paused");
  assert.equal(await output(pausing, "cat kept"), "yes");
});

test("metrics show what the sandbox uses", async (t) => {
  const sandbox = await create(t);
  // Only the memory of the sandbox's own processes counts.
  await (await sandbox.commands.run("sleep 600", { background: true })).disconnect();
  await sandbox.commands.run("head -c 3000000 /dev/urandom >big");
  const sample = await eventually(async () =>
    (await sandbox.getMetrics()).find(({ diskUsed }) => diskUsed >= 3_000_000),
  );
  assert(
    sample.memUsed > 0 && sample.memUsed < sample.memTotal && sample.cpuCount >= 1,
    JSON.stringify(sample),
  );
  assert(sample.timestamp instanceof Date);
});

test("a pause keeps files and processes, and connecting resumes them", async (t) => {
  const sandbox = await create(t);
  await sandbox.files.write("kept", "file\n");
  const reader = await sandbox.commands.run("cat kept - >out", { background: true, stdin: true });
  await reader.disconnect();
  assert.deepEqual([await sandbox.pause(), await sandbox.pause()], [true, false]);
  assert.equal(await sandbox.isRunning(), false);

  const again = await Sandbox.connect(sandbox.sandboxId);
  await again.commands.sendStdin(reader.pid, "process\n");
  await eventually(async () => (await again.files.read("out").catch(String)) === "file\nprocess\n");

  await again.pause({ keepMemory: false });
  await again.connect();
  assert.deepEqual(await again.commands.list(), []);
  assert.equal(await again.files.read("out"), "file\nprocess\n");
});

test("a snapshot outlives its sandbox, and serves as a template", async (t) => {
  const sandbox = await create(t);
  await sandbox.files.write("state", "then");
  const { snapshotId } = await sandbox.createSnapshot();
  await sandbox.files.write("state", "later");
  const listed = await sandbox.listSnapshots().nextItems();
  assert.deepEqual(
    listed.map((each) => each.snapshotId),
    [snapshotId],
  );
  await sandbox.kill();

  assert.equal(await output(await create(t, { template: snapshotId }), "cat state"), "then");
  assert.equal(await Sandbox.deleteSnapshot(snapshotId), true);
  assert.equal(await Sandbox.deleteSnapshot(snapshotId), false);
  await assert.rejects(Sandbox.create(snapshotId), /not found/);
});

test("forks start with their parent's files, and then part", async (t) => {
  const parent = await create(t, { envs: { WORD: "inherited" } });
  await parent.files.write("log", "parent\n");
  const forks = await parent.fork({ count: 2 });
  assert.equal(forks.length, 2);
  for (const [index, fork] of forks.entries()) {
    assert(fork instanceof Sandbox, fork);
    t.after(() => fork.kill());
    const log = await output(fork, `echo $WORD ${index} >>log; cat log`);
    assert.equal(log, `parent\ninherited ${index}\n`);
  }
  assert.equal(await parent.files.read("log"), "parent\n");
});

test("a killed sandbox is gone, in the client's own terms", async (t) => {
  const sandbox = await create(t);
  assert.deepEqual([await sandbox.kill(), await sandbox.kill()], [true, false]);
  assert.equal(await sandbox.isRunning(), false);
  await assert.rejects(Sandbox.connect(sandbox.sandboxId), SandboxNotFoundError);
  await assert.rejects(sandbox.setTimeout(1000), SandboxNotFoundError);
  await assert.rejects(sandbox.pause(), SandboxNotFoundError);
  await assert.rejects(sandbox.commands.run("true"), SandboxNotFoundError);
  await assert.rejects(sandbox.files.read("any"), TimeoutError);
});

test("a wrong key, a full quota and a missing feature are refused", async (t) => {
  await assert.rejects(Sandbox.create({ apiKey: `e2b_${"0".repeat(40)}` }), AuthenticationError);
  const apiKey = process.env.KEY_FOR_ONE_SANDBOX;
  const only = await create(t, { apiKey });
  await assert.rejects(Sandbox.create({ apiKey }), RateLimitError);
  await assert.rejects(Sandbox.connect(only.sandboxId), SandboxNotFoundError);
  await assert.rejects(Volume.create("data"), /support/);
});
