import { Socket } from "node:net";
import { types } from "node:util";

import * as arg from "./arguments.js";
import { RUN_OPTIONS, runToEnd, STEP_OPTIONS, toCommand } from "./commands.js";
import { InvalidArgument } from "./errors.js";
import { Files } from "./files.js";
import { type Caller, caller, decode, send } from "./json.js";
import { defaultRuntime } from "./lifetime.js";
import { native, type SandboxHandle, type Tag } from "./native.js";
import { perform } from "./operations.js";
import { Process, unlessClosed } from "./process.js";
import { toCell, toResult } from "./results.js";
import { findEach } from "./services.js";
import { Interpreter, Shell } from "./sessions.js";
import type * as t from "./types.js";

const CODE_OPTIONS = [...STEP_OPTIONS, "language"];
const LIVE_OPTIONS = [
  "allow",
  "secrets",
  "metadata",
  "idleTimeout",
  "idleTimeoutMs",
  "maxLifetime",
  "maxLifetimeMs",
];

export type CloseReason = t.OneOf<"requested" | "idle" | "lifetime" | "revoked" | "crashed">;

export interface SandboxInfo {
  id: string;
  warm: boolean;
  pool: string;
  tenant: string;
  metadata: Record<string, string>;
  created: number;
  paused: boolean;
  warnings: string[];
  /** With the pool's defaults filled in. A limit is null where there is none. */
  options: {
    /** Its name, or null. */
    image: string | null;
    user: string;
    workdir: string;
    inHostDirectory: boolean;
    mounts: { target: string; writable: boolean }[];
    allow: string[];
    hostPorts: number[];
    secrets: Record<string, { hosts: string[]; header: string | null }>;
    idleTimeout: number | null;
    maxLifetime: number | null;
    memory: number | null;
    cpus: number | null;
    processes: number | null;
    disk: number | null;
  };
}

/** @internal */
export function toInfo(listed: SandboxInfo): SandboxInfo {
  return { ...listed, options: decode(listed.options) as SandboxInfo["options"] };
}

/** A port on the host's loopback that leads to one inside. */
export class Forward implements AsyncDisposable {
  readonly port: number;
  readonly url: string;
  readonly #call: Caller;
  #closing?: Promise<void>;

  /** @internal */
  constructor(call: Caller, answer: { port: number; url: string }) {
    this.port = answer.port;
    this.url = answer.url;
    this.#call = call;
  }

  // Only once: the host may give the same number to a later forward.
  close(): Promise<void> {
    return (this.#closing ??= unlessClosed(this.#call("unexpose", {}, { port: this.port })));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

/** An isolated Linux machine with a workspace. It runs until it is closed, or its runtime is. */
export class Sandbox implements AsyncDisposable {
  readonly id: string;
  /** It came from the pool. */
  readonly warm: boolean;
  /** What the claim saw that will not work, each with its cure. */
  readonly warnings: readonly string[];
  readonly files: Files;
  readonly #handle: SandboxHandle;
  readonly #call: Caller;

  // An assignment would seem to work, and leave the network open.
  static {
    for (const name of LIVE_OPTIONS) {
      const set = () => {
        throw new TypeError(`cannot assign to ${name}: call update({ ${name} })`);
      };
      Object.defineProperty(this.prototype, name, { set });
    }
  }

  /** @internal */
  constructor(handle: SandboxHandle) {
    if (!types.isExternal(handle)) throw new InvalidArgument("use `await Sandbox.create(options)`");
    this.#handle = handle;
    this.#call = caller((method, json) => native.sandboxCall(handle, method, json));
    this.id = native.sandboxId(handle);
    this.warm = native.sandboxWarm(handle) !== 0;
    const warnings: string[] = [];
    for (let text; (text = native.sandboxWarning(handle, warnings.length));) warnings.push(text);
    this.warnings = warnings;
    this.files = new Files(handle, this.#call);
  }

  /** Claims a sandbox from this thread's default runtime, which opens on first use. */
  static async create(options: t.SandboxOptions = {}): Promise<Sandbox> {
    const runtime = await defaultRuntime();
    return claim((json) => native.claim(runtime, json), options);
  }

  get state(): "running" | "paused" | "closed" {
    if (native.sandboxPaused(this.#handle)) return "paused";
    return this.closeReason === null ? "running" : "closed";
  }

  get closeReason(): CloseReason | null {
    return native.closeReason(this.#handle) ?? null;
  }

  async info(options: t.CallOptions = {}): Promise<SandboxInfo> {
    return toInfo(await this.#call("info", options));
  }

  /** Runs a bash script, or a program and its arguments, to its end. */
  async run(command: t.Command, options: t.RunOptions = {}): Promise<t.Result> {
    const record = toCommand(command, options, RUN_OPTIONS);
    return runToEnd(() => native.run(this.#handle, record), options, toResult);
  }

  /** Starts a command in the background. */
  spawn(command: t.Command, options: t.SpawnOptions = {}): Promise<Process> {
    return Process.start((record) => native.spawn(this.#handle, record), command, options);
  }

  /** The spawned processes, each with how it stood when it was listed. */
  async processes(options: t.CallOptions = {}): Promise<(Process & t.ProcessInfo)[]> {
    const listed = await this.#call<t.ProcessInfo[]>("processes", options);
    return findEach(listed, (id) => this.process(id));
  }

  /** Finds a spawned process again. */
  async process(id: string): Promise<Process> {
    return new Process(await perform(() => native.getProcess(this.#handle, arg.string("id", id))));
  }

  async #session(kind: string, options: t.UserOptions): Promise<unknown> {
    arg.known(options, ["user", "signal"]);
    const user = arg.user(options.user);
    return (await perform(() => native.openSession(this.#handle, kind, user), options)).handle;
  }

  /** Starts a new shell. */
  async shell(options: t.UserOptions = {}): Promise<Shell> {
    return new Shell(await this.#session("shell", options));
  }

  /** Starts an interpreter apart from the default one. */
  async interpreter(
    language: t.OneOf<"python" | "javascript"> = "python",
    options: t.UserOptions = {},
  ): Promise<Interpreter> {
    return new Interpreter(await this.#session(arg.string("language", language), options));
  }

  /** Runs a cell in the sandbox's default interpreter, which is Python's unless `language` says. */
  async runCode(code: string, options: t.CodeOptions = {}): Promise<t.Cell> {
    const record = toCommand(arg.string("the code", code), options, CODE_OPTIONS);
    const language = arg.string("language", options.language ?? "python");
    return runToEnd(() => native.runCode(this.#handle, language, record), options, toCell);
  }

  /** Interrupts the cell that `runCode` is running, and keeps the interpreter's state. */
  async interrupt(options: t.CallOptions & Pick<t.CodeOptions, "language"> = {}): Promise<void> {
    await this.#call("interrupt", options);
  }

  /**
   * Replaces the options that it is given: all, or none. When it resolves, a name that is no longer
   * allowed has no connection left.
   */
  async update(options: t.LiveOptions & t.CallOptions): Promise<void> {
    await this.#call("update", options);
  }

  /** Stops every process, and the clock of every timeout. Commands reject with `Busy` meanwhile. */
  async pause(options: t.CallOptions = {}): Promise<void> {
    await this.#call("pause", options);
  }

  async resume(options: t.CallOptions = {}): Promise<void> {
    await this.#call("resume", options);
  }

  usage(options: t.CallOptions = {}): Promise<t.Usage> {
    return this.#call("usage", options);
  }

  /** A socket to `port` on the loopback inside. Rejects with ECONNREFUSED if nothing listens. */
  async connect(
    port: number,
    options: t.CallOptions & { allowHalfOpen?: boolean } = {},
  ): Promise<Socket> {
    arg.known(options, ["allowHalfOpen", "signal"]);
    const allowHalfOpen = arg.flag("allowHalfOpen", options.allowHalfOpen);
    const json = JSON.stringify({ port: arg.integer("port", port, 1, 0xffff) });
    const event = await perform(() => native.sandboxCall(this.#handle, "connect", json), options);
    return new Socket({
      fd: event.socket as number,
      readable: true,
      writable: true,
      allowHalfOpen,
    });
  }

  /** Leads `hostPort` on the host's loopback, or any that is free, to `port` inside. */
  async expose(
    port: number,
    options: t.CallOptions & { hostPort?: number | null } = {},
  ): Promise<Forward> {
    return new Forward(this.#call, await this.#call("expose", options, { port }));
  }

  /** Saves the files of the workspace and the home, or in an image every change to the root. */
  checkpoint(options: t.CheckpointOptions = {}): Promise<t.Checkpoint> {
    return this.#call("checkpoint", options);
  }

  /**
   * Ends the running processes, and puts the checkpoint's files in place. On a host `directory` it
   * gives the checkpoint that it first took of what was there.
   */
  async restore(
    checkpoint: t.Checkpoint | string,
    options: t.RestoreOptions = {},
  ): Promise<t.Checkpoint | null> {
    return this.#call("restore", options, { checkpoint: arg.checkpointId(checkpoint) });
  }

  /** What changed since the checkpoint. */
  async diff(
    checkpoint: t.Checkpoint | string,
    options: t.LongCallOptions = {},
  ): Promise<t.Change[]> {
    return this.#call("diff", options, { checkpoint: arg.checkpointId(checkpoint) });
  }

  /** The workdir's changes since the checkpoint, for `git apply`. It obeys .gitignore. */
  async patch(checkpoint: t.Checkpoint | string, options: t.PatchOptions = {}): Promise<string> {
    const since = { checkpoint: arg.checkpointId(checkpoint) };
    return (await this.#call.forData("patch", options, since)).toString();
  }

  /** Stores this sandbox's image, plus one layer of its changes, as the image `name`. */
  commit(name: string, options: t.CommitOptions = {}): Promise<t.Image> {
    return this.#call("commit", options, { name });
  }

  /** A new sandbox with a copy of the present files. This one runs on. */
  fork(options: t.ForkOptions = {}): Promise<Sandbox> {
    return claim((json) => native.sandboxCall(this.#handle, "fork", json), options);
  }

  /** Resolves once the sandbox's processes are gone and its workspace is free. */
  async close(): Promise<void> {
    await perform(() => native.closeSandbox(this.#handle));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

/** @internal */
export async function claim(start: (json: string) => Tag, options: t.SandboxOptions) {
  const event = await send(start, options);
  const sandbox = new Sandbox(event.handle as SandboxHandle);
  for (const text of sandbox.warnings) process.emitWarning(text, "SandboxWarning");
  return sandbox;
}
