// What the tests share. Importing it chooses the addon, so tests take the package from here.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

export const root = resolve(fileURLToPath(import.meta.url), "../../..");
export const SMALL_POOL = { pools: { default: { min: 1, max: 2 } } };

const scratch = mkdtempSync(join(tmpdir(), "sbx-node-"));
process.env.STATESANDBOX_HOME = join(scratch, "home");
if (process.env.SBX_BUILD_DIR) {
  process.env.STATESANDBOX_NODE_ADDON = resolve(process.env.SBX_BUILD_DIR, "lib/statesandbox.node");
}
// Programs written under the scratch directory import the package as an installed one.
mkdirSync(join(scratch, "node_modules"));
symlinkSync(root, join(scratch, "node_modules/statesandbox"));
process.on("exit", () => {
  spawnSync("chmod", ["-R", "u+rwX", scratch]);
  rmSync(scratch, { recursive: true });
});

export const ss = await import("statesandbox");

export function tempDir() {
  return mkdtempSync(join(scratch, "t-"));
}

/** A runtime that closes after the test. */
export async function openRuntime(t, config = SMALL_POOL) {
  const rt = await ss.Runtime.open({ stateDir: tempDir(), config });
  t.after(() => rt.close());
  return rt;
}

export async function openSandbox(t, options) {
  return (await openRuntime(t)).sandbox(options);
}

/** Calls `condition` until it gives something true, and returns that. */
export async function eventually(condition) {
  const deadline = Date.now() + 30_000;
  for (;;) {
    const value = await condition();
    if (value) return value;
    if (Date.now() > deadline) throw new Error(`still false after 30 s: ${condition}`);
    await sleep(10);
  }
}

export function countOf(kind) {
  return readdirSync(`/proc/self/${kind}`).length;
}

/** Runs source text as a program of its own, in an empty directory, with a fresh state directory. */
export async function runProgram(
  source,
  { name = "main.mjs", env = {}, prefix = [], flags = [] } = {},
) {
  const cwd = tempDir();
  const home = tempDir();
  writeFileSync(join(cwd, name), source);
  const [program, ...args] = [...prefix, process.execPath, ...flags, name];
  const child = spawn(program, args, {
    cwd,
    env: { ...process.env, STATESANDBOX_HOME: home, ...env },
    stdio: ["ignore", "pipe", "pipe"],
    timeout: 90_000,
    killSignal: "SIGKILL",
  });
  const [stdout, stderr, [status, signal]] = await Promise.all([
    text(child.stdout),
    text(child.stderr),
    once(child, "exit"),
  ]);
  return { ending: { status: status ?? signal, stdout, stderr }, home };
}

export function cleanEnding(stdout) {
  return { status: 0, stdout, stderr: "" };
}
