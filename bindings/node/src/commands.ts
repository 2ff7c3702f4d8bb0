// Builds an sbx_command from a call's options, and runs one to its end.
import * as arg from "./arguments.js";
import { CommandFailed, InvalidArgument } from "./errors.js";
import type { CommandRecord, ResultRecord, Tag } from "./native.js";
import { perform } from "./operations.js";
import type { Cell, Result, RunOptions, SpawnOptions } from "./types.js";

const Flag = { merge: 1, streamStdout: 2, streamStderr: 4, openStdin: 8, blockWriter: 16 } as const;

const OUTPUT_OPTIONS = ["timeoutMs", "maxOutput", "mergeStderr", "signal"];
export const STEP_OPTIONS = [...OUTPUT_OPTIONS, "input", "onStdout", "onStderr", "check"];
export const RUN_OPTIONS = [...STEP_OPTIONS, "cwd", "env", "user"];
export const SPAWN_OPTIONS = [...OUTPUT_OPTIONS, "cwd", "env", "user", "stdin", "pty", "overflow"];

type Options = RunOptions & SpawnOptions;

function envEntries(env: unknown): string[] {
  const entries = Object.entries(arg.table("env", env)).filter(([, value]) => value !== undefined);
  return entries.map(([name, value]) => {
    if (name.includes("=")) arg.refuse("a variable's name", 'free of "="', name);
    return `${name}=${arg.string(`env.${name}`, value)}`;
  });
}

// In the struct, zero asks for the default.
function timeoutOf({ timeoutMs }: Options): number {
  if (timeoutMs === undefined) return 0;
  const seconds = arg.waitSeconds(timeoutMs);
  if (seconds === 0) throw new InvalidArgument("timeoutMs cannot be zero; null means none");
  return seconds;
}

export function maxOutputOf({ maxOutput }: Pick<Options, "maxOutput">): number {
  if (maxOutput === undefined) return 0;
  if (maxOutput === null || maxOutput === Infinity) return Infinity;
  return arg.size("maxOutput", maxOutput, 1);
}

function flagsOf(options: Options): number {
  const overflow: unknown = options.overflow ?? "drop";
  if (overflow !== "drop" && overflow !== "block") {
    arg.refuse("overflow", '"drop" or "block"', overflow);
  }
  return (
    (arg.flag("mergeStderr", options.mergeStderr) ? Flag.merge : 0) |
    (options.onStdout ? Flag.streamStdout : 0) |
    (options.onStderr ? Flag.streamStderr : 0) |
    (arg.flag("stdin", options.stdin) ? Flag.openStdin : 0) |
    (overflow === "block" ? Flag.blockWriter : 0)
  );
}

export function terminalSize(rows: unknown, cols: unknown): [number, number] {
  return [arg.integer("rows", rows, 1, 0xffff), arg.integer("cols", cols, 1, 0xffff)];
}

function ptyOf(pty: unknown): [number, number] {
  if (pty === undefined || pty === null) return [0, 0];
  if (Array.isArray(pty) && pty.length === 2) return terminalSize(pty[0], pty[1]);
  if (arg.isRecord(pty)) return terminalSize(pty.rows, pty.cols);
  return arg.refuse("pty", "[rows, cols]", pty);
}

export function toCommand(command: unknown, options: Options, names: string[]): CommandRecord {
  arg.known(options, names);
  const isScript = typeof command === "string";
  if (!isScript && !Array.isArray(command)) arg.refuse("a command", "a string or a list", command);
  const { cwd = null, env = null, input = null } = options;
  const [rows, cols] = ptyOf(options.pty);
  return {
    script: isScript ? command : undefined,
    argv: isScript ? undefined : Array.from(command, (word) => arg.text("an argument", word)),
    cwd: cwd === null ? undefined : arg.text("cwd", cwd),
    env: env === null ? undefined : envEntries(env),
    input: input === null ? undefined : arg.bytes("input", input),
    timeout: timeoutOf(options),
    maxOutput: maxOutputOf(options),
    flags: flagsOf(options),
    rows,
    cols,
    user: arg.user(options.user),
  };
}

const QUOTED_BYTES = 2000;

function describeFailure(result: Result & Partial<Cell>): string {
  if (result.error) return `the code raised ${result.error.name}: ${result.error.message}`;
  const ending =
    result.reason === "exited"
      ? `the command exited with status ${result.exitCode}`
      : `the command did not finish: ${result.reason}, status ${result.exitCode}`;
  const output = result.stderrSize > 0 ? result.stderrBytes : result.stdoutBytes;
  return `${ending}\n${output.subarray(-QUOTED_BYTES).toString()}`.trimEnd();
}

export async function runToEnd<T extends Result>(
  start: () => Tag,
  options: RunOptions,
  convert: (record: ResultRecord) => T,
): Promise<T> {
  const check = arg.flag("check", options.check);
  const result = convert((await perform(start, options)).result as ResultRecord);
  if (check && !result.ok) throw new CommandFailed(describeFailure(result), result);
  return result;
}
