import { constants } from "node:os";
import { types } from "node:util";

import * as arg from "./arguments.js";
import { maxOutputOf, SPAWN_OPTIONS, terminalSize, toCommand } from "./commands.js";
import { SandboxClosed, TimeoutError } from "./errors.js";
import { type CommandRecord, type EventRecord, native, STDOUT } from "./native.js";
import type { FollowerHandle, ProcessHandle, ResultRecord, Tag } from "./native.js";
import { onAbort, perform } from "./operations.js";
import { toResult } from "./results.js";
import type { CallOptions, Chunk, Command, Result, SpawnOptions, WaitOptions } from "./types.js";

const EXPECT_TIMEOUT_MS = 10_000;

async function waitFor(start: (seconds: number) => Tag, options: WaitOptions, fallbackMs?: number) {
  arg.known(options, ["timeoutMs", "signal"]);
  const { timeoutMs = fallbackMs ?? null } = options;
  const seconds = arg.waitSeconds(timeoutMs);
  return perform(() => start(seconds), options);
}

function toPattern(pattern: unknown): string {
  if (!types.isRegExp(pattern)) return arg.string("the pattern", pattern);
  const flags = pattern.flags.replace(/[^ims]/g, "");
  return flags ? `(?${flags})${pattern.source}` : pattern.source;
}

function toChunk(event: EventRecord): Chunk | null {
  if (!event.stream) return null;
  return {
    stream: event.stream === STDOUT ? "stdout" : "stderr",
    data: event.data ?? Buffer.alloc(0),
    skipped: event.skipped ?? 0,
  };
}

/** One more reader of a process. It takes nothing from the others, and never slows the process. */
export class Follower implements AsyncIterable<Chunk>, AsyncDisposable {
  readonly #handle: FollowerHandle;

  /** @internal */
  constructor(event: EventRecord) {
    this.#handle = event.handle as FollowerHandle;
  }

  /** The next piece of output, or null at the end or once it is closed. */
  async read(options: WaitOptions = {}): Promise<Chunk | null> {
    return toChunk(await waitFor((seconds) => native.followerRead(this.#handle, seconds), options));
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Chunk, void> {
    for (let chunk = await this.read(); chunk; chunk = await this.read()) yield chunk;
  }

  /** Drops what is unread. */
  async close(): Promise<void> {
    await perform(() => native.closeFollower(this.#handle));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

/** A command that runs in the background. Disposing of it kills it. */
export class Process implements AsyncIterable<Chunk>, AsyncDisposable {
  readonly id: string;
  /** Its first process, as the sandbox numbers it. It means nothing on the host. */
  readonly pid: number;
  readonly #handle: ProcessHandle;
  #forgetSignal?: () => void;

  /** @internal */
  constructor(event: EventRecord) {
    this.#handle = event.handle as ProcessHandle;
    this.id = native.processId(this.#handle);
    this.pid = native.processPid(this.#handle);
  }

  /** @internal As with `child_process.spawn`, the signal also kills the process later on. */
  static async start(
    start: (command: CommandRecord) => Tag,
    command: Command,
    options: SpawnOptions,
  ): Promise<Process> {
    const record = toCommand(command, options, SPAWN_OPTIONS);
    const { signal } = options;
    const child = new Process(await perform(() => start(record), { signal }));
    // It fails only if the sandbox has gone, and the process with it.
    const kill = () => void child.kill().catch(() => undefined);
    if (signal?.aborted) kill();
    else if (signal) child.#forgetSignal = onAbort(signal, kill);
    return child;
  }

  /** Resolves once stdin, or the terminal, has taken every byte. */
  async write(data: string | Uint8Array, options: CallOptions = {}): Promise<void> {
    arg.known(options, ["signal"]);
    await perform(() => native.write(this.#handle, arg.bytes("data", data)), options);
  }

  async closeStdin(): Promise<void> {
    await perform(() => native.closeStdin(this.#handle));
  }

  async resize(rows: number, cols: number): Promise<void> {
    await perform(() => native.resize(this.#handle, ...terminalSize(rows, cols)));
  }

  /** Signals the command's process group. */
  async signal(signal: number | NodeJS.Signals): Promise<void> {
    const names: Partial<Record<string, number>> = constants.signals;
    const given = typeof signal === "string" ? (names[signal] ?? signal) : signal;
    await perform(() => native.signal(this.#handle, arg.integer("the signal", given, 0, 64)));
  }

  /** Ends the command and every descendant, and resolves once they are gone. */
  async kill(): Promise<void> {
    await perform(() => native.kill(this.#handle));
    this.#forgetSignal?.();
  }

  /** The next piece of output, or null at the end. */
  async read(options: WaitOptions = {}): Promise<Chunk | null> {
    return toChunk(await waitFor((seconds) => native.read(this.#handle, seconds), options));
  }

  /** One more reader of the output, from now on. Past `maxOutput` unread bytes its oldest go. */
  async follow(options: CallOptions & Pick<SpawnOptions, "maxOutput"> = {}): Promise<Follower> {
    arg.known(options, ["maxOutput", "signal"]);
    return new Follower(
      await perform(() => native.follow(this.#handle, maxOutputOf(options)), options),
    );
  }

  /** The output to its end. Leaving the loop early leaves the process running. */
  async *[Symbol.asyncIterator](): AsyncGenerator<Chunk, void> {
    for (let chunk = await this.read(); chunk; chunk = await this.read()) yield chunk;
  }

  /** The text up to and including a match, in RE2's syntax. Waits ten seconds by default. */
  async expect(pattern: string | RegExp, options: WaitOptions = {}): Promise<string> {
    const start = (seconds: number) => native.expect(this.#handle, toPattern(pattern), seconds);
    return (await waitFor(start, options, EXPECT_TIMEOUT_MS)).data?.toString() ?? "";
  }

  /** Waits for the end. The result holds the output from the start, read or not. */
  async wait(options: WaitOptions = {}): Promise<Result> {
    const event = await waitFor((seconds) => native.wait(this.#handle, seconds), options);
    this.#forgetSignal?.();
    return toResult(event.result as ResultRecord);
  }

  /** The result, or null while the process runs. */
  async poll(): Promise<Result | null> {
    try {
      return await this.wait({ timeoutMs: 0 });
    } catch (error) {
      if (error instanceof TimeoutError) return null;
      throw error;
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await unlessClosed(this.kill());
  }
}

/** @internal What belonged to a sandbox that has ended needs no more closing. */
export async function unlessClosed(closing: Promise<unknown>): Promise<void> {
  try {
    await closing;
  } catch (error) {
    if (!(error instanceof SandboxClosed)) throw error;
  }
}
