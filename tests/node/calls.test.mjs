// What only Node has: signals, disposal, callbacks, and JavaScript's own kinds of wrong argument.
import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { randomBytes } from "node:crypto";
import { getEventListeners, once } from "node:events";
import { createServer, get } from "node:http";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { inspect } from "node:util";

import { eventually, openRuntime, openSandbox, SMALL_POOL, ss, tempDir } from "./support.mjs";

async function sleepers(sb) {
  const { stdout } = await sb.run("cat /proc/[0-9]*/comm");
  return stdout.split("\n").filter((name) => name === "sleep").length;
}

test("an abort kills the command, and the sandbox goes on", async (t) => {
  const sb = await openSandbox(t);
  const controller = new AbortController();
  const running = sb.run("setsid sleep 300 & sleep 300", { signal: controller.signal });
  await eventually(async () => (await sleepers(sb)) === 2);
  controller.abort("enough");
  await assert.rejects(running, { name: "AbortError", code: "ABORT_ERR", cause: "enough" });
  assert.equal(await sleepers(sb), 0);
});

test("a signal that is already aborted starts nothing", async (t) => {
  const sb = await openSandbox(t);
  await assert.rejects(sb.run("touch ran", { signal: AbortSignal.abort() }), ss.AbortError);
  await assert.rejects(sb.files.write("ran", "", { signal: AbortSignal.abort() }), ss.AbortError);
  assert.equal(await sb.files.exists("ran"), false);
});

test("connect gives a socket that can half-close, and that http can use", async (t) => {
  const sb = await openSandbox(t, { tools: ["node"] });
  const source = `require("http").createServer((q, r) => r.end("hello")).listen(8000, () =>
    require("net").createServer({ allowHalfOpen: true }, (s) => s.resume().on("end", () => s.end("bye")))
      .listen(8001, () => console.log("ready")))`;
  await (await sb.spawn(["node", "-e", source])).expect("ready");
  assert.equal(await text((await sb.connect(8001)).end("hi")), "bye");
  const socket = await sb.connect(8000);
  const [response] = await once(get({ createConnection: () => socket }), "response");
  assert.equal(await text(response), "hello");
  await assert.rejects(sb.connect(8000, { signal: AbortSignal.abort() }), ss.AbortError);
});

test("a writer keeps the order of calls that are not awaited, and disposal aborts it", async (t) => {
  const sb = await openSandbox(t);
  const pieces = Array.from({ length: 200 }, (_, n) => `${n}\n`);
  const writer = await sb.files.writer("f");
  await Promise.all([...pieces.map((piece) => writer.write(piece)), writer.close()]);
  await writer[Symbol.asyncDispose]();
  const second = await sb.files.writer("f");
  await second.write("lost");
  await second[Symbol.asyncDispose]();
  await assert.rejects(second.close(), ss.SandboxClosed);
  assert.equal(await sb.files.readText("f"), pieces.join(""));
});

test("many calls share one signal and one listener", async (t) => {
  const sb = await openSandbox(t);
  const controller = new AbortController();
  const { signal } = controller;
  const all = Array.from({ length: 20 }, () => sb.run("sleep 300", { signal }).catch((e) => e));
  assert.equal(getEventListeners(signal, "abort").length, 1);
  controller.abort();
  for (const error of await Promise.all(all)) assert.equal(error.name, "AbortError");
});

test("aborting a wait kills nothing, but a spawn's signal kills its process", async (t) => {
  const sb = await openSandbox(t);
  const controller = new AbortController();
  const child = await sb.spawn("cat", { stdin: true, signal: controller.signal });
  await assert.rejects(child.read({ signal: AbortSignal.timeout(10) }), ss.AbortError);
  await assert.rejects(child.wait({ signal: AbortSignal.timeout(10) }), ss.AbortError);
  await child.write("Still HERE");
  assert.equal(await child.expect(/here/i), "Still HERE");
  controller.abort();
  assert.equal((await child.wait()).reason, "killed");
});

test("an aborted claim leaves the queue", async (t) => {
  const rt = await openRuntime(t, { pools: { default: { min: 0, max: 0, limit: 1 } } });
  const holder = await rt.sandbox();
  await assert.rejects(rt.sandbox({ signal: AbortSignal.timeout(20) }), ss.AbortError);
  await holder.close();
  assert.equal((await rt.sandbox()).state, "running");
});

test("an aborted step keeps the shell's state", async (t) => {
  const sb = await openSandbox(t);
  const shell = await sb.shell();
  await shell.run("x=5");
  const controller = new AbortController();
  const step = shell.run("sleep 300", { signal: controller.signal });
  await eventually(() => sleepers(sb));
  controller.abort();
  await assert.rejects(step, ss.AbortError);
  assert.equal((await shell.run("echo $x")).stdout, "5\n");
});

test("a callback that throws kills the command, and the call rejects with its error", async (t) => {
  const sb = await openSandbox(t);
  const problem = new Error("no more");
  const onStdout = () => {
    throw problem;
  };
  await assert.rejects(sb.run("sleep 300 & echo x; wait", { onStdout }), (e) => e === problem);
  assert.equal(await sleepers(sb), 0);
});

test("a callback runs in its caller's context", async (t) => {
  const sb = await openSandbox(t);
  const storage = new AsyncLocalStorage();
  const seen = [];
  const onStdout = (text) => seen.push(`${storage.getStore()}${text}`);
  await Promise.all(
    ["a", "b"].map((id) => storage.run(id, () => sb.run(`printf ${id}`, { onStdout }))),
  );
  assert.deepEqual(seen.sort(), ["aa", "bb"]);
});

test("timers fire during an endless stream, whose memory stays flat", async (t) => {
  const sb = await openSandbox(t);
  const controller = new AbortController();
  const before = process.memoryUsage.rss();
  let streamed = 0;
  const watch = setInterval(() => streamed > 2 ** 29 && controller.abort(), 1);
  t.after(() => clearInterval(watch));
  const onStdout = (text) => (streamed += text.length);
  await assert.rejects(sb.run("yes", { onStdout, signal: controller.signal }), ss.AbortError);
  assert.ok(process.memoryUsage.rss() - before < 2 ** 28);
});

test("every byte is streamed before the call resolves", async (t) => {
  const sb = await openSandbox(t);
  for (let round = 0; round < 100; round++) {
    let streamed = 0;
    await sb.run(["head", "-c", "50000", "/dev/zero"], { onStdout: (s) => (streamed += s.length) });
    assert.equal(streamed, 50_000);
  }
});

test("large input is echoed whole, or ignored without harm", async (t) => {
  const sb = await openSandbox(t);
  const input = randomBytes(10 << 20);
  assert.ok((await sb.run("cat", { input })).stdoutBytes.equals(input));
  assert.equal((await sb.run("true", { input })).exitCode, 0);
  const long = "é".repeat(1 << 20);
  assert.ok({ ...(await sb.run("cat", { input: long })) }.stdout === long);
  const view = new Uint8Array([1, 65, 66, 2]).subarray(1, 3);
  assert.equal((await sb.run("cat", { input: view })).stdout, "AB");
});

test("disposal ends each kind of thing, in any order", async () => {
  const rt = await ss.Runtime.open({ stateDir: tempDir(), config: SMALL_POOL });
  const sb = await rt.sandbox();
  const [child, shell] = [await sb.spawn("sleep 300"), await sb.shell()];
  await child[Symbol.asyncDispose]();
  assert.equal((await child.poll()).reason, "killed");
  await shell[Symbol.asyncDispose]();
  await assert.rejects(shell.run("true"), ss.SandboxClosed);
  const late = [await sb.spawn("sleep 300"), await sb.shell(), await sb.expose(8000), sb, rt];
  await rt[Symbol.asyncDispose]();
  assert.equal(sb.state, "closed");
  for (const thing of late) await thing[Symbol.asyncDispose]();
});

test("closing a runtime settles the calls in flight", async (t) => {
  const rt = await openRuntime(t);
  const sb = await rt.sandbox();
  const running = sb.run("sleep 300").then(
    ({ reason }) => reason,
    ({ name }) => name,
  );
  await eventually(() => sleepers(sb));
  await rt.close();
  assert.match(await running, /^(killed|SandboxClosed)$/);
});

test("the node tool is the running Node, and fetch reaches its exposed port", async (t) => {
  const sb = await openSandbox(t, { tools: ["node"] });
  const script = `http.createServer((_, reply) => reply.end(process.version))
    .listen(8000, "127.0.0.1", () => console.log("up"))`;
  await (await sb.spawn(["node", "-e", script])).expect("up", { timeoutMs: 60_000 });
  const forward = await sb.expose(8000);
  assert.equal(await (await fetch(forward.url)).text(), process.version);
  await forward.close();
  await assert.rejects(fetch(forward.url));
});

test("a name that is not UTF-8 can be listed and used", async (t) => {
  const sb = await openSandbox(t);
  const name = Buffer.from([0x61, 0xff]);
  await sb.files.write(name, "x");
  const [entry] = await sb.files.list(".");
  assert.deepEqual([entry.name, entry.nameBytes], ["a\ufffd", name]);
  assert.equal((await sb.run(["cat", entry.nameBytes])).stdout, "x");
});

test("an error has a name, Node's code, and a stack that leads to the caller", async (t) => {
  const sb = await openSandbox(t);
  async function theCaller() {
    await sb.files.read("absent");
  }
  const expected = { name: "SandboxError", code: "ENOENT", errno: -2, stack: /theCaller/ };
  await assert.rejects(theCaller(), expected);
  await assert.rejects(sb.run("echo why >&2; exit 4", { check: true }), {
    stack: /^CommandFailed: the command exited with status 4\nwhy/,
  });
});

test("a wrong argument rejects, and is never taken for a default", async (t) => {
  const rt = await openRuntime(t);
  const sb = await rt.sandbox();
  const child = await sb.spawn("sleep 300", { pty: { rows: 24, cols: 80 } });
  const wrong = [
    () => sb.run(),
    () => sb.run(["echo", 1]),
    () => sb.run("true", null),
    () => sb.run("true", { timeout: 5000 }),
    () => sb.run("true", { timeoutMs: NaN }),
    () => sb.run("true", { timeoutMs: "5" }),
    () => sb.run("true", { maxOutput: 1.5 }),
    () => sb.run("true", { env: new Map([["A", "b"]]) }),
    () => sb.run("true", { env: { A: 1 } }),
    () => sb.run("true", { input: [1] }),
    () => sb.run("true", { onStdout: true }),
    () => sb.run("true", { signal: new AbortController() }),
    () => sb.run("true", { check: "no" }),
    () => sb.run("true", { pty: [24, 80] }),
    () => sb.files.read(3),
    () => sb.files.read("f", { offset: -1 }),
    () => sb.files.write("f", "", { mode: "644" }),
    () => sb.files.remove("f", true),
    () => sb.restore(undefined),
    () => child.resize(65536 + 24, 80),
    () => child.signal("SIGNOTHING"),
    () => rt.sandbox("default"),
    () => rt.sandbox({ memory: NaN }),
    () => rt.sandbox({ allow: new Set(["example.com"]) }),
    () => rt.sandbox({ idleTimeout: 1, idleTimeoutMs: 1 }),
    () => rt.waitReady({ timeout: 5000 }),
    () => ss.Runtime.open({ state_dir: "x" }),
    () => ss.Runtime.open({ stateDir: tempDir(), config: { noSuchKey: 1 } }),
  ];
  for (const call of wrong) await assert.rejects(call(), ss.InvalidArgument, String(call));
  assert.throws(() => new ss.Sandbox(), /Sandbox.create/);
  assert.throws(() => new ss.Runtime({}), /Runtime.open/);
});

test("the configuration takes either spelling, and keeps the user's own names", async (t) => {
  const pool = { min: 0, max: 0, maxAgeMs: 60_000, env: { myName: "kept" } };
  const rt = await openRuntime(t, { pools: { default: { min: 0, max_age: 60 }, myPool: pool } });
  const sb = await rt.sandbox({ pool: "myPool", memory: Infinity, workspace: undefined });
  assert.equal((await sb.run("echo $myName")).stdout, "kept\n");
  assert.equal((await sb.info()).pool, "myPool");
});

test("doctor needs no runtime", async () => {
  assert.equal((await ss.doctor({ stateDir: tempDir() })).layers.seccomp.state, "hard");
});

test("a long call reports its progress", async (t) => {
  const sb = await openSandbox(t);
  await sb.run("head -c 20M /dev/urandom >big", { check: true });
  const seen = [];
  await sb.checkpoint({ onProgress: (progress) => seen.push(progress) });
  assert.deepEqual(Object.keys(seen[0]).sort(), ["done", "phase", "total"]);
});

test("a pull logs in with an object or a pair, and no error shows the password", async (t) => {
  const logins = [];
  const registry = createServer(({ headers: { authorization } }, response) => {
    if (authorization) logins.push(atob(authorization.replace("Basic ", "")));
    response.writeHead(authorization ? 404 : 401, { "WWW-Authenticate": 'Basic realm="test"' });
    response.end();
  }).listen(0, "127.0.0.1");
  t.after(() => registry.close());
  await once(registry, "listening");
  const address = `127.0.0.1:${registry.address().port}`;
  const rt = await openRuntime(t, { ...SMALL_POOL, images: { insecure: [address] } });
  const pull = (auth) => rt.images.pull(`${address}/absent:1`, { auth });

  await assert.rejects(pull({ username: "a", password: "one" }), ss.NotFound);
  await assert.rejects(pull(["b", "two"]), ss.NotFound);
  assert.deepEqual([...new Set(logins)], ["a:one", "b:two"]);
  await assert.rejects(
    pull("c:three"),
    (error) => error instanceof ss.InvalidArgument && !error.message.includes("three"),
  );
});

test("a secret is not shown, and an option cannot be assigned", async (t) => {
  const sb = await openSandbox(t);
  const secret = new ss.Secret("hunter2", { hosts: ["a.test"] });
  assert.doesNotMatch(inspect({ secret }) + JSON.stringify(secret), /hunter2/);
  await sb.update({ allow: ["a.test"], secrets: { TOKEN: secret } });
  assert.deepEqual((await sb.info()).options.secrets, {
    TOKEN: { hosts: ["a.test"], header: null },
  });
  for (const options of [{ secrets: new Map([["A", "hunter2"]]) }, { metadata: { a: secret } }]) {
    await assert.rejects(
      sb.update(options),
      (error) => error instanceof ss.InvalidArgument && !error.message.includes("hunter2"),
    );
  }
  assert.throws(() => (sb.allow = []), /update/);
});

test("a loop over a watch ends when that is closed", async (t) => {
  const sb = await openSandbox(t);
  const watch = await sb.files.watch(".");
  await sb.files.mkdir("new");
  const seen = [];
  for await (const change of watch) {
    seen.push(change);
    await watch.close();
  }
  assert.deepEqual(seen, [{ path: "/workspace/new", kind: "added" }]);
});
