// Options and answers that cross as JSON: camelCase on this side, snake_case in the core.
import { types } from "node:util";

import { checkpointId, imageName, isRecord, refuse, table, user } from "./arguments.js";
import { InvalidArgument } from "./errors.js";
import type { EventRecord, Tag } from "./native.js";
import { perform } from "./operations.js";
import { type LongCallOptions, Secret } from "./types.js";

/** Tables whose keys are the user's own words. */
const NAMED_TABLES = new Set([
  "attributes",
  "config",
  "env",
  "hosts",
  "metadata",
  "mirrors",
  "pools",
  "secrets",
]);
/** The times that may also be given in milliseconds. */
const MILLISECONDS = /^(timeout|wait|idleTimeout|maxLifetime|maxAge|ttl)Ms$/;

const MOST_VALUES = 500_000;
/** In bytes, of which each value takes at least one. */
const LARGEST_METADATA = 16384;

/** To convert millions of values would put off the refusal for seconds. */
function checkCount(name: string, count: number): void {
  if (count > MOST_VALUES) throw new InvalidArgument(`${name}: has more than 500,000 values`);
}

function encodeValue(name: string, value: unknown, ownKeys: boolean): unknown {
  if (value === null || typeof value === "string" || typeof value === "boolean") return value;
  if (value === Infinity) return null;
  if (Number.isFinite(value)) return value;
  if (types.isUint8Array(value)) return { base64: Buffer.from(value).toString("base64") };
  if (Array.isArray(value)) {
    checkCount(name, value.length);
    return Array.from(value, (item) => encodeValue(name, item, ownKeys));
  }
  if (value instanceof Secret) throw new InvalidArgument(`${name}: a Secret belongs in secrets`);
  // JSON would turn NaN into null, which means "no limit", and a Map into an empty table.
  if (!isRecord(value)) return refuse(name, "a finite number, text, a list or an object", value);
  if (!ownKeys) return encodeOptions(value);
  const keys = Object.keys(value).filter((key) => value[key] !== undefined);
  if (name === "metadata" && keys.length > LARGEST_METADATA) {
    throw new InvalidArgument("metadata: is larger than 16 KiB");
  }
  checkCount(name, keys.length);
  return Object.fromEntries(
    keys.map((key) => [key, encodeValue(key, value[key], name !== "pools")]),
  );
}

/** Its error, unlike the others, does not show what was given. */
function encodeSecrets(secrets: unknown): unknown {
  try {
    if (secrets === null) return null;
    const plain = Object.entries(table("secrets", secrets)).map(([name, secret]) => [
      name,
      { ...table(name, secret) },
    ]);
    return encodeValue("secrets", Object.fromEntries(plain), true);
  } catch {
    throw new InvalidArgument("secrets must be an object such as { NAME: { value, hosts } }");
  }
}

function encodeOption(name: string, value: unknown, options: object): [string, unknown] {
  const time = MILLISECONDS.exec(name)?.[1];
  if (time) {
    if (value !== null && typeof value !== "number") refuse(name, "a number or null", value);
    return encodeOption(time, value === null ? null : value / 1000, options);
  }
  if (name === "secrets") return [name, encodeSecrets(value)];
  if (name === "checkpoint" && isRecord(value)) value = checkpointId(value);
  if (name === "image" && isRecord(value)) value = imageName(value);
  if (name === "user" && typeof value === "number") value = user(value);
  // The running Node has no part in an image.
  if (name === "tools" && Array.isArray(value) && !("image" in options && options.image)) {
    value = value.map((tool: unknown) =>
      tool === "node" ? { name: tool, path: process.execPath } : tool,
    );
  }
  const key = name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  return [key, encodeValue(name, value, NAMED_TABLES.has(name))];
}

function encodeOptions(options: object): Record<string, unknown> {
  const encoded = new Map<string, unknown>();
  for (const [name, given] of Object.entries(options)) {
    if (given === undefined) continue;
    const [key, value] = encodeOption(name, given, options);
    if (encoded.has(key)) throw new InvalidArgument(`"${name}" is given in two spellings`);
    encoded.set(key, value);
  }
  return Object.fromEntries(encoded);
}

export function encode(options: object): string {
  return JSON.stringify(encodeOptions(options));
}

/** The bytes of a `{"base64": ...}`, or nothing for any other value. */
export function binary(value: unknown): Buffer | undefined {
  if (!isRecord(value) || typeof value.base64 !== "string") return undefined;
  return Object.keys(value).length === 1 ? Buffer.from(value.base64, "base64") : undefined;
}

/** Renames a record's own fields. Text that is not UTF-8 gains a field, as `name` and `nameBytes`. */
export function decode(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(decode);
  if (!isRecord(value)) return value;
  const whole = binary(value);
  if (whole) return whole.toString();
  const record: Record<string, unknown> = {};
  for (const [key, field] of Object.entries(value)) {
    const name = key.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());
    const exact = NAMED_TABLES.has(key) ? undefined : binary(field);
    record[name] = exact ? exact.toString() : field;
    if (exact) record[`${name}Bytes`] = exact;
  }
  return record;
}

export function parse(event: EventRecord): unknown {
  return event.json ? JSON.parse(event.json) : null;
}

/** Starts an operation whose JSON is the caller's options and the call's positional arguments. */
export async function send(
  start: (json: string) => Tag,
  options: LongCallOptions,
  positional: object = {},
): Promise<EventRecord> {
  table("the options", options);
  const { signal, onProgress, ...rest } = options;
  if ("timeout" in rest) throw new InvalidArgument('unknown option "timeout"; use timeoutMs');
  const json = encode({ ...rest, ...positional });
  return perform(() => start(json), { signal, onProgress });
}

export interface Caller {
  /** Calls one of the core's named methods, and gives its answer with camelCase fields. */
  <T>(method: string, options: LongCallOptions, positional?: object): Promise<T>;
  /** The same for a method whose answer is bytes. */
  forData(method: string, options: LongCallOptions, positional: object): Promise<Buffer>;
}

export function caller(start: (method: string, json: string) => Tag): Caller {
  const call = async <T>(method: string, options: LongCallOptions, positional?: object) =>
    decode(parse(await send((json) => start(method, json), options, positional))) as T;
  const forData = async (method: string, options: LongCallOptions, positional: object) =>
    (await send((json) => start(method, json), options, positional)).data ?? Buffer.alloc(0);
  return Object.assign(call, { forData });
}
