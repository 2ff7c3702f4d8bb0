// Checks the arguments that cross as C types, where a wrong one would otherwise be cut short or
// taken for a default. The core checks everything else.
import { inspect, types } from "node:util";

import { attempt, InvalidArgument } from "./errors.js";
import { native, NO_TIMEOUT } from "./native.js";

export function refuse(name: string, wanted: string, value: unknown): never {
  const given = inspect(value, { depth: 0, maxArrayLength: 4, maxStringLength: 40 });
  throw new InvalidArgument(`${name} must be ${wanted}, not ${given}`);
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return Object.prototype.toString.call(value) === "[object Object]";
}

export function table(name: string, value: unknown): Record<string, unknown> {
  return isRecord(value) ? value : refuse(name, "an object", value);
}

/** Refuses an option that the call does not have: ignoring one could drop a restriction. */
export function known(given: unknown, names: readonly string[]): void {
  const options = table("the options", given);
  for (const name of Object.keys(options)) {
    if (options[name] !== undefined && !names.includes(name)) {
      throw new InvalidArgument(`unknown option "${name}"; this call takes ${names.join(", ")}`);
    }
  }
}

export function string(name: string, value: unknown): string {
  return typeof value === "string" ? value : refuse(name, "a string", value);
}

export function text(name: string, value: unknown): string | Uint8Array {
  if (typeof value === "string" || types.isUint8Array(value)) return value;
  return refuse(name, "a string or a Uint8Array", value);
}

export function bytes(name: string, value: unknown): Uint8Array {
  const data = text(name, value);
  return typeof data === "string" ? Buffer.from(data) : data;
}

export function flag(name: string, value: unknown): boolean {
  if (value === undefined) return false;
  return typeof value === "boolean" ? value : refuse(name, "true or false", value);
}

export function callback(name: string, value: unknown): void {
  if (value !== undefined && typeof value !== "function") refuse(name, "a function", value);
}

export function integer(name: string, value: unknown, least: number, most: number): number {
  const whole = typeof value === "number" && Number.isInteger(value);
  if (whole && value >= least && value <= most) return value;
  return refuse(name, `a whole number from ${least} to ${most}`, value);
}

/** A name or a uid, as text; nothing for the sandbox's own user. */
export function user(value: unknown): string | undefined {
  if (value === undefined || value === null) return undefined;
  if (typeof value === "string") return value;
  if (typeof value === "number" && Number.isInteger(value)) return String(value);
  return refuse("user", "a name or a uid", value);
}

export function imageName(image: unknown): string {
  const name = isRecord(image) ? image.name : image;
  return typeof name === "string" ? name : refuse("an image", "one, or its name", image);
}

export function checkpointId(checkpoint: unknown): string {
  const id = isRecord(checkpoint) ? checkpoint.id : checkpoint;
  return typeof id === "string" ? id : refuse("a checkpoint", "one, or its id", checkpoint);
}

/** A number of bytes, or text such as "10M". */
export function size(name: string, value: unknown, least: number): number {
  const count = typeof value === "string" ? attempt(() => native.parseSize(value)) : value;
  return integer(name, count, least, Number.MAX_SAFE_INTEGER);
}

/** A wait's `timeoutMs` in seconds. Zero polls. */
export function waitSeconds(timeoutMs: unknown): number {
  if (timeoutMs === null || timeoutMs === Infinity) return NO_TIMEOUT;
  if (typeof timeoutMs === "number" && timeoutMs >= 0) return timeoutMs / 1000;
  return refuse("timeoutMs", "a number of milliseconds, or null for none", timeoutMs);
}
