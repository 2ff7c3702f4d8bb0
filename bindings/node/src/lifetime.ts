// Opens and closes runtimes, without ever doing either on the event loop.
import { types } from "node:util";

import * as arg from "./arguments.js";
import { encode } from "./json.js";
import { native, type RuntimeHandle, type RuntimeRecord } from "./native.js";
import { performJob } from "./operations.js";
import type { RuntimeOptions } from "./types.js";

// Held until closed. Collecting the last handle would close the runtime from inside the garbage
// collector, which blocks.
const openRuntimes = new Set<RuntimeHandle>();
let shared: Promise<RuntimeHandle> | undefined;

// The sandboxes would die with the process anyway; this also removes their scratch files.
function closeAll(): void {
  for (const runtime of openRuntimes) native.closeNow(runtime);
}

export function toRuntimeRecord(options: RuntimeOptions): RuntimeRecord {
  arg.known(options, ["stateDir", "config"]);
  const { stateDir = null, config = null } = options;
  const record: RuntimeRecord = {};
  if (stateDir !== null) record.stateDir = arg.text("stateDir", stateDir);
  if (typeof config === "string" || types.isUint8Array(config)) record.configPath = config;
  else if (config !== null) record.configJson = encode(arg.table("config", config));
  return record;
}

export async function openRuntime(options: RuntimeOptions): Promise<RuntimeHandle> {
  const record = toRuntimeRecord(options);
  const runtime = (await performJob(() => native.open(record))).handle as RuntimeHandle;
  if (openRuntimes.size === 0) process.on("exit", closeAll);
  openRuntimes.add(runtime);
  return runtime;
}

export async function closeRuntime(runtime: RuntimeHandle): Promise<void> {
  await performJob(() => native.close(runtime));
  openRuntimes.delete(runtime);
  if (openRuntimes.size === 0) process.off("exit", closeAll);
}

/** A failure to open is not remembered, so the next call tries again. */
export function defaultRuntime(): Promise<RuntimeHandle> {
  return (shared ??= openRuntime({}).catch((error: unknown) => {
    shared = undefined;
    throw error;
  }));
}
