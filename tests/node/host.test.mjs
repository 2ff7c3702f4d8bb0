// The addon as a guest in a Node process: modules, exit, workers, threads and descriptors.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { cleanEnding, countOf, eventually, openRuntime, root, runProgram } from "./support.mjs";
import { SMALL_POOL, ss, tempDir } from "./support.mjs";

/** A `sleep` whose command line no other process has. */
function markedSleep() {
  return `sleep 100.${process.pid}${Math.floor(Math.random() * 1e6)}`;
}

function isRunning(commandLine) {
  return readdirSync("/proc").some((pid) => {
    try {
      return (
        readFileSync(`/proc/${pid}/cmdline`, "utf8").replaceAll("\0", " ") === `${commandLine} `
      );
    } catch {
      return false; // not a process, or one that has just ended
    }
  });
}

test("import and require give the same objects", () => {
  const required = createRequire(import.meta.url)("statesandbox");
  assert.ok(Object.keys(required).includes("Sandbox"));
  for (const name of Object.keys(required)) assert.equal(ss[name], required[name], name);
  assert.equal(ss.default, required);
});

test("the package and the library have one version", () => {
  assert.equal(ss.version, JSON.parse(readFileSync(join(root, "package.json"))).version);
});

test("a CommonJS program exits by itself with a sandbox open, and leaves no files", async () => {
  const { ending, home } = await runProgram(
    `const { Sandbox } = require("statesandbox");
     Sandbox.create().then(async (sb) => {
       await sb.spawn("sleep 300");
       console.log((await sb.run("touch litter; ls")).stdout.trim());
     });`,
    { name: "main.cjs" },
  );
  assert.deepEqual(ending, cleanEnding("litter\n"));
  const left = readdirSync(home, { recursive: true });
  assert.deepEqual(
    left.filter((path) => path.endsWith("litter")),
    [],
  );
});

test("process.exit in mid-stream ends the process and its sandboxes", async () => {
  const marked = markedSleep();
  const { ending } = await runProgram(
    `import { Sandbox } from "statesandbox";
     const sb = await Sandbox.create();
     await sb.spawn(${JSON.stringify(marked.split(" "))});
     await sb.run("yes", { onStdout: () => process.exit(7) });`,
  );
  assert.deepEqual(ending, { status: 7, stdout: "", stderr: "" });
  await eventually(() => !isRunning(marked));
});

test("process.exit while a runtime opens or closes is clean", async () => {
  for (const start of ["Runtime.open()", "(await Runtime.open()).close()"]) {
    const source = `import { Runtime } from "statesandbox"; ${start}; process.exit(0);`;
    assert.deepEqual((await runProgram(source)).ending, cleanEnding(""));
  }
});

test("a worker that is terminated in mid-stream takes its sandboxes and nothing else", async () => {
  const { ending } = await runProgram(
    `import assert from "node:assert/strict";
     import { once } from "node:events";
     import { readdirSync, readFileSync } from "node:fs";
     import { isMainThread, parentPort, Worker } from "node:worker_threads";

     const childCount = () => readdirSync("/proc/self/task")
       .map((task) => readFileSync("/proc/self/task/" + task + "/children", "utf8"))
       .join("").split(" ").length - 1;
     const use = async () => (await import("statesandbox")).Sandbox.create();

     if (isMainThread) {
       // The first worker is the addon's only user, and the later ones share it with this thread.
       let own;
       for (let round = 0; round < 5; round++) {
         const before = childCount();
         const worker = new Worker(new URL(import.meta.url));
         await once(worker, "message");
         assert.ok(childCount() > before);
         await worker.terminate();
         assert.equal(childCount(), before);
         own ??= await use();
       }
       console.log((await own.run("echo alive")).stdout.trim());
     } else {
       const sb = await use();
       await sb.run("yes", { onStdout: () => parentPort.postMessage("streaming") });
     }`,
  );
  assert.deepEqual(ending, cleanEnding("alive\n"));
});

test("a worker may end at any moment, or by itself", async () => {
  const { ending } = await runProgram(
    `import { once } from "node:events";
     import { setTimeout as sleep } from "node:timers/promises";
     import { isMainThread, parentPort, Worker, workerData } from "node:worker_threads";
     import { Runtime } from "statesandbox";

     if (isMainThread) {
       for (const delay of [0, 1, 2, 5, 10, 20, 50, 100]) {
         const worker = new Worker(new URL(import.meta.url), { workerData: 1000 });
         await once(worker, "message");
         await sleep(delay);
         await worker.terminate();
       }
       console.log(await once(new Worker(new URL(import.meta.url), { workerData: 1 }), "exit"));
     } else {
       parentPort.postMessage("starting");
       for (let round = 0; round < workerData; round++) {
         const rt = await Runtime.open({ config: ${JSON.stringify(SMALL_POOL)} });
         await (await rt.sandbox()).run("true", { check: true });
         if (round > 0) await rt.close();
       }
     }`,
  );
  assert.deepEqual(ending, cleanEnding("[ 0 ]\n"));
});

test("running out of descriptors gives an error that can be caught, and recovered from", async () => {
  const { ending } = await runProgram(
    `import assert from "node:assert/strict";
     import { closeSync, openSync } from "node:fs";
     import { Sandbox, SandboxError } from "statesandbox";

     // Each round leaves one more descriptor free, so the failure comes at each step in turn.
     async function starve(work) {
       for (let spare = 0; ; spare++) {
         const held = [];
         try {
           for (;;) held.push(openSync("/dev/null"));
         } catch {}
         held.splice(0, spare).forEach((fd) => closeSync(fd));
         try {
           const value = await work();
           assert.ok(spare > 0, "it never failed");
           return value;
         } catch (error) {
           if (!(error instanceof SandboxError) || spare > 100) throw error;
         } finally {
           held.forEach((fd) => closeSync(fd));
         }
       }
     }
     const sb = await starve(() => Sandbox.create());
     await starve(() => Promise.allSettled([1, 2, 3, 4].map(() => sb.run("sleep .05"))).then((all) => {
       for (const { reason } of all) if (reason) throw reason;
     }));
     console.log((await sb.run("echo alive")).stdout.trim());`,
    { prefix: ["prlimit", "--nofile=256:256"] },
  );
  assert.deepEqual(ending, cleanEnding("alive\n"));
});

test("opening a runtime leaves the event loop running", async () => {
  // The open cannot finish until this thread has fed it, whether or not a pipe is then accepted.
  const config = join(tempDir(), "config.json");
  execFileSync("mkfifo", [config]);
  const opening = ss.Runtime.open({ stateDir: tempDir(), config });
  await sleep(20);
  await writeFile(config, JSON.stringify(SMALL_POOL));
  await (await opening).close();
});

test("work goes on while the garbage collector takes every handle", async () => {
  const { ending } = await runProgram(
    `import { Runtime } from "statesandbox";
     const start = async () => (await (await Runtime.open()).sandbox()).run("sleep .3; echo done");
     const collector = setInterval(gc, 10);
     console.log((await start()).stdout.trim());
     clearInterval(collector);`,
    { flags: ["--expose-gc"] },
  );
  assert.deepEqual(ending, cleanEnding("done\n"));
});

test("closing a runtime returns its threads and descriptors without a collection", async () => {
  const kept = [];
  const cycle = async () => {
    const rt = await ss.Runtime.open({ stateDir: tempDir(), config: SMALL_POOL });
    const sb = await rt.sandbox();
    kept.push(rt, sb, await sb.spawn("sleep 60"));
    await rt.close();
  };
  await cycle();
  const [threads, descriptors] = [countOf("task"), countOf("fd")];
  for (let round = 0; round < 5; round++) await cycle();
  await eventually(() => countOf("task") <= threads);
  await eventually(() => countOf("fd") <= descriptors);
});

test("200 sandboxes run at once on a handful of threads", async (t) => {
  await writeFile(join(tempDir(), "f"), ""); // starts Node's own pool
  const before = countOf("task");
  const rt = await openRuntime(t);
  const sandboxes = await Promise.all(Array.from({ length: 200 }, () => rt.sandbox()));
  const children = await Promise.all(
    sandboxes.map((sb) => sb.spawn("echo up; read word; echo $word", { stdin: true })),
  );
  await Promise.all(children.map((child) => child.expect("up\n", { timeoutMs: 60_000 })));
  const endings = Promise.all(children.map((child) => child.wait()));
  const added = countOf("task") - before;

  await Promise.all(children.map((child, index) => child.write(`${index}\n`)));
  assert.deepEqual(
    (await endings).map((result) => result.stdout),
    children.map((_, index) => `up\n${index}\n`),
  );
  assert.equal(new Set(sandboxes.map((sb) => sb.id)).size, 200);
  t.diagnostic(`${added} threads were added`);
  assert.ok(added <= 10);
});

test("an addon that is missing gets a message with the cure", async () => {
  const env = { STATESANDBOX_NODE_ADDON: "absent.node" };
  const { ending } = await runProgram(`import "statesandbox";`, { env });
  assert.match(ending.stderr, /absent.node does not exist[^]*npm rebuild statesandbox/);
});
