// What the library could not do. What a command did is a result, and never one of these.
import { getSystemErrorName } from "node:util";

import type { Result } from "./types.js";

/** The base of every error of the library. A failed system call is this class itself. */
export class SandboxError extends Error {
  /** The system's name for the cause, such as "ENOENT", where a system call failed. */
  declare code?: string;
  /** The same as a number, negative as in Node's own errors. */
  declare errno?: number;
  /** What failed, in a word or two. */
  declare step?: string;

  override get name(): string {
    return this.constructor.name;
  }

  // Callers do rename errors, which a getter alone would refuse.
  override set name(value: string) {
    Object.defineProperty(this, "name", { value, writable: true, configurable: true });
  }
}

/** The sandbox, session or runtime has ended. */
export class SandboxClosed extends SandboxError {}
/** This host cannot do it; the message gives the cure. */
export class Unsupported extends SandboxError {}
export class InvalidArgument extends SandboxError {}
export class NotFound extends SandboxError {}
export class Busy extends SandboxError {}
export class Unauthenticated extends SandboxError {}
export class Forbidden extends SandboxError {}
export class Corrupt extends SandboxError {}
/** A wait ran out, and changed nothing. */
export class TimeoutError extends SandboxError {}

export class QuotaExceeded extends SandboxError {
  get quota(): string {
    return this.step ?? "";
  }
}

export class PolicyDenied extends SandboxError {
  get rule(): string {
    return this.step ?? "";
  }
}

/** The call's `signal` was aborted. `cause` is the signal's reason. */
export class AbortError extends SandboxError {
  override code = "ABORT_ERR";

  constructor(signal?: AbortSignal) {
    super("The operation was aborted", { cause: signal?.reason });
  }
}

/** A command that was run with `check` did not succeed. */
export class CommandFailed extends SandboxError {
  constructor(
    message: string,
    readonly result: Result,
  ) {
    super(message);
  }
}

/** @internal An sbx_error. */
export interface Failure {
  code: number;
  errno: number;
  step: string;
  message: string;
}

const CANCELLED = 9;
const CLASSES: Partial<Record<number, typeof SandboxError>> = {
  3: InvalidArgument,
  4: NotFound,
  5: Unsupported,
  6: SandboxClosed,
  7: Busy,
  8: TimeoutError,
  10: Unauthenticated,
  11: Forbidden,
  12: QuotaExceeded,
  13: PolicyDenied,
  14: Corrupt,
};

/** @internal */
export function toError(failure: Failure, signal?: AbortSignal): SandboxError {
  if (failure.code === CANCELLED) return new AbortError(signal);
  const error = new (CLASSES[failure.code] ?? SandboxError)(failure.message);
  if (failure.step) error.step = failure.step;
  if (failure.errno > 0) {
    error.errno = -failure.errno;
    error.code = getSystemErrorName(error.errno);
  }
  return error;
}

/** @internal Calls the addon, and throws its failure as an error. */
export function attempt<T>(call: () => T): T {
  try {
    return call();
  } catch (thrown) {
    const plain = Object.prototype.toString.call(thrown) === "[object Object]";
    throw plain ? toError(thrown as Failure) : thrown;
  }
}
