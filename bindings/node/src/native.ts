// The addon's functions and records, which mirror <sandbox/sandbox.h>, and its loader.
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";

import { type Failure, Unsupported } from "./errors.js";

declare const kind: unique symbol;
export interface Handle<Kind extends string> {
  readonly [kind]: Kind;
}
export type RuntimeHandle = Handle<"runtime">;
export type SandboxHandle = Handle<"sandbox">;
export type ProcessHandle = Handle<"process">;
export type SessionHandle = Handle<"session">;
export type FollowerHandle = Handle<"follower">;
export type WriterHandle = Handle<"writer">;

/** Names an operation that has started. */
export type Tag = number;
type Text = string | Uint8Array;

export const NO_TIMEOUT = -1;
export const EventKind = { done: 1, output: 2, progress: 3 } as const;
export const STDOUT = 1;

export interface CommandRecord {
  script: Text | undefined;
  argv: Text[] | undefined;
  cwd: Text | undefined;
  env: string[] | undefined;
  input: Uint8Array | undefined;
  timeout: number;
  maxOutput: number;
  flags: number;
  rows: number;
  cols: number;
  user: string | undefined;
}

export interface FileRecord {
  action: number;
  path: Text;
  other?: Text;
  flags?: number;
  data?: Uint8Array;
  size?: number;
  offset?: number;
  mode?: number;
  user?: string | undefined;
}

export interface RuntimeRecord {
  stateDir?: Text;
  configJson?: string;
  configPath?: Text;
}

export interface OutputRecord {
  bytes: Buffer;
  text: string | Buffer;
  total: number;
}

export interface ResultRecord {
  reason: string;
  exitCode: number;
  signal: number;
  truncated: number;
  restarted: number;
  out: OutputRecord;
  err: OutputRecord;
  duration: number;
  cpuTime: number;
  peakMemory: number;
  json?: string;
}

export interface EventRecord {
  error?: Failure;
  result?: ResultRecord;
  json?: string;
  data?: Buffer;
  stream?: number;
  skipped?: number;
  handle?: unknown;
  /** A descriptor, which whoever gets the record must close. */
  socket?: number;
}

/** A function that fails throws a `Failure`, which `attempt` and `perform` turn into an error. */
interface Addon {
  listen(listener: (tag: Tag, kind: number, event: EventRecord) => void): void;
  cancel(tag: Tag): void;
  version(): string;
  parseSize(text: string): number;

  open(options: RuntimeRecord): Promise<EventRecord>;
  close(runtime: RuntimeHandle): Promise<EventRecord>;
  closeNow(runtime: RuntimeHandle): void;
  doctor(options: RuntimeRecord): Promise<EventRecord>;
  client(runtime: RuntimeHandle, token: string): RuntimeHandle;
  runtimeCall(runtime: RuntimeHandle, method: string, json: string): Tag;
  claim(runtime: RuntimeHandle, json: string): Tag;
  getSandbox(runtime: RuntimeHandle, id: string): SandboxHandle;

  sandboxId(sandbox: SandboxHandle): string;
  sandboxWarm(sandbox: SandboxHandle): number;
  sandboxWarning(sandbox: SandboxHandle, index: number): string | undefined;
  sandboxPaused(sandbox: SandboxHandle): number;
  closeReason(sandbox: SandboxHandle): string | undefined;
  sandboxCall(sandbox: SandboxHandle, method: string, json: string): Tag;
  closeSandbox(sandbox: SandboxHandle): Tag;
  file(sandbox: SandboxHandle, request: FileRecord): Tag;
  run(sandbox: SandboxHandle, command: CommandRecord): Tag;
  spawn(sandbox: SandboxHandle, command: CommandRecord): Tag;
  getProcess(sandbox: SandboxHandle, id: string): Tag;
  openSession(sandbox: SandboxHandle, kind: string, user: string | undefined): Tag;
  runCode(sandbox: SandboxHandle, language: string, command: CommandRecord): Tag;

  processId(process: ProcessHandle): string;
  processPid(process: ProcessHandle): number;
  read(process: ProcessHandle, timeout: number): Tag;
  expect(process: ProcessHandle, pattern: string, timeout: number): Tag;
  wait(process: ProcessHandle, timeout: number): Tag;
  write(process: ProcessHandle, data: Uint8Array): Tag;
  closeStdin(process: ProcessHandle): Tag;
  resize(process: ProcessHandle, rows: number, cols: number): Tag;
  signal(process: ProcessHandle, signal: number): Tag;
  kill(process: ProcessHandle): Tag;
  follow(process: ProcessHandle, maxOutput: number): Tag;
  followerRead(follower: FollowerHandle, timeout: number): Tag;
  closeFollower(follower: FollowerHandle): Tag;

  openWriter(sandbox: SandboxHandle, request: FileRecord): Tag;
  writerWrite(writer: WriterHandle, data: Uint8Array): Tag;
  closeWriter(writer: WriterHandle): Tag;
  abortWriter(writer: WriterHandle): Tag;

  sessionRun(session: SessionHandle, command: CommandRecord): Tag;
  sessionSpawn(session: SessionHandle, command: CommandRecord): Tag;
  interrupt(session: SessionHandle): Tag;
  closeSession(session: SessionHandle): Tag;
}

/** The Debian package that brings each library, under a name that does not change by release. */
const PACKAGES: Partial<Record<string, string>> = {
  libarchive: "libarchive-dev",
  libcrypto: "libssl-dev",
  libcurl: "libcurl4-openssl-dev",
  libre2: "libre2-dev",
  libseccomp: "libseccomp-dev",
  libsqlite3: "libsqlite3-dev",
  libuv: "libuv1-dev",
  libxxhash: "libxxhash-dev",
  libzstd: "libzstd-dev",
};

function loadFailure(path: string, cause: unknown): Unsupported {
  const reason = existsSync(path) ? (cause as Error).message : `${path} does not exist`;
  const missing = PACKAGES[/(lib\w+)\.so\S*: cannot open shared object/.exec(reason)?.[1] ?? ""];
  const cure = missing
    ? `On Debian or Ubuntu:\n  sudo apt-get install ${missing}\n`
    : "To build it for this machine:\n";
  const message = `statesandbox cannot load its addon: ${reason}. ${cure}  npm rebuild statesandbox`;
  return new Unsupported(message, { cause });
}

function load(): Addon {
  const chosen = process.env.STATESANDBOX_NODE_ADDON;
  const path = chosen
    ? resolve(chosen)
    : join(__dirname, "../prebuilt", `${process.platform}-${process.arch}.node`);
  // Unlike require(), this gives a test runner that reloads modules a fresh instance each time.
  const addon = { exports: {} };
  try {
    process.dlopen(addon, path);
  } catch (cause) {
    throw loadFailure(path, cause);
  }
  return addon.exports as Addon;
}

export const native = load();
