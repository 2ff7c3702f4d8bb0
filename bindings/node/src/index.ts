// Warm, isolated Linux sandboxes. This file is the package's whole public surface.
/// <reference lib="esnext.disposable" preserve="true" />
/// <reference types="node" preserve="true" />
import { native } from "./native.js";

export {
  AbortError,
  Busy,
  CommandFailed,
  Corrupt,
  Forbidden,
  InvalidArgument,
  NotFound,
  PolicyDenied,
  QuotaExceeded,
  SandboxClosed,
  SandboxError,
  TimeoutError,
  Unauthenticated,
  Unsupported,
} from "./errors.js";
export type { Files, ReadOptions, Watch, Writer } from "./files.js";
export { type Follower, Process } from "./process.js";
export { Client, doctor, Runtime } from "./runtime.js";
export { type CloseReason, Forward, Sandbox, type SandboxInfo } from "./sandbox.js";
export type * from "./services.js";
export { Interpreter, Shell } from "./sessions.js";
export * from "./types.js";

/** The library's version, as "major.minor.patch". */
export const version: string = native.version();
