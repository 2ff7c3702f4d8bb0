// Turns the addon's record of a command, a shell's step or a cell into its result.
import { binary } from "./json.js";
import type { OutputRecord, ResultRecord } from "./native.js";
import type { Cell, CellError, Result } from "./types.js";

interface Extras {
  denied?: string[];
  value?: unknown;
  error?: CellError | null;
  outputs?: Record<string, unknown>[];
}

/** Long text arrives as bytes, and is decoded when it is first read. */
function decodeLater(result: Result, name: "stdout" | "stderr", { text }: OutputRecord): void {
  if (typeof text === "string") return;
  let decoded: string | undefined;
  Object.defineProperty(result, name, {
    get: () => (decoded ??= text.toString()),
    set: (value: string) => (decoded = value),
  });
}

function extrasOf(record: ResultRecord): Extras {
  return record.json && record.json !== "{}" ? (JSON.parse(record.json) as Extras) : {};
}

/** @internal */
export function toResult(record: ResultRecord, extras = extrasOf(record)): Result {
  const { out, err } = record;
  const result: Result = {
    ok: record.reason === "exited" && record.exitCode === 0,
    exitCode: record.exitCode,
    signal: record.signal || null,
    reason: record.reason,
    stdout: out.text as string,
    stderr: err.text as string,
    stdoutBytes: out.bytes,
    stderrBytes: err.bytes,
    truncated: record.truncated !== 0,
    stdoutSize: out.total,
    stderrSize: err.total,
    duration: record.duration,
    cpuTime: record.cpuTime < 0 ? null : record.cpuTime,
    peakMemory: record.peakMemory < 0 ? null : record.peakMemory,
    denied: extras.denied ?? [],
    restarted: record.restarted !== 0,
  };
  decodeLater(result, "stdout", out);
  decodeLater(result, "stderr", err);
  return result;
}

function toOutput(bundle: Record<string, unknown>): Record<string, string | Buffer> {
  const entries = Object.entries(bundle);
  return Object.fromEntries(
    entries.map(([type, data]) => [type, binary(data) ?? (data as string)]),
  );
}

/** @internal */
export function toCell(record: ResultRecord): Cell {
  const extras = extrasOf(record);
  const result = toResult(record, extras);
  return Object.assign(result, {
    ok: result.ok && !extras.error,
    value: binary(extras.value)?.toString() ?? (extras.value as string | undefined) ?? null,
    error: extras.error ?? null,
    outputs: (extras.outputs ?? []).map(toOutput),
  });
}
