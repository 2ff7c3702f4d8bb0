// Turns the library's operations into promises.
import { AsyncResource } from "node:async_hooks";

import { callback } from "./arguments.js";
import { AbortError, attempt, InvalidArgument, toError } from "./errors.js";
import {
  EventKind,
  type EventRecord,
  native,
  STDOUT,
  type SandboxHandle,
  type Tag,
} from "./native.js";
import type { Progress } from "./types.js";

export interface Observers {
  signal?: AbortSignal | undefined;
  onStdout?: ((text: string) => void) | undefined;
  onStderr?: ((text: string) => void) | undefined;
  onProgress?: ((progress: Progress) => void) | undefined;
}

interface Operation {
  observers: Observers;
  /** Callbacks run in their caller's AsyncLocalStorage context. */
  context: AsyncResource | undefined;
  finish: (event: EventRecord) => void;
  /** What a callback threw. It cancels the operation, and becomes its outcome. */
  thrown?: { error: unknown };
}

const operations = new Map<Tag, Operation>();

function notify({ onStdout, onStderr, onProgress }: Observers, kind: number, event: EventRecord) {
  if (event.error) throw toError(event.error);
  if (kind === EventKind.output && event.data) {
    (event.stream === STDOUT ? onStdout : onStderr)?.(event.data.toString());
  } else if (kind === EventKind.progress && event.json) {
    onProgress?.(JSON.parse(event.json) as Progress);
  }
}

native.listen((tag, kind, event) => {
  const operation = operations.get(tag);
  if (!operation) return;
  if (kind === EventKind.done) {
    operations.delete(tag);
    operation.finish(event);
  } else if (!operation.thrown) {
    try {
      operation.context?.runInAsyncScope(notify, undefined, operation.observers, kind, event);
    } catch (error) {
      operation.thrown = { error };
      native.cancel(tag);
    }
  }
});

// One listener for each signal, however many calls share it: Node warns of a leak past ten.
const reactions = new WeakMap<AbortSignal, Set<() => void>>();

/** Runs `react` when the signal is aborted, and gives the function that withdraws it. */
export function onAbort(signal: AbortSignal, react: () => void): () => void {
  const known = reactions.get(signal);
  const all = known ?? new Set();
  if (!known) {
    reactions.set(signal, all);
    signal.addEventListener("abort", () => {
      for (const each of all) each();
    });
  }
  all.add(react);
  return () => all.delete(react);
}

function checkSignal(signal: unknown): void {
  if (signal === undefined) return;
  if (!(signal instanceof AbortSignal)) throw new InvalidArgument("signal must be an AbortSignal");
  if (signal.aborted) throw new AbortError(signal);
}

/**
 * Starts an operation and gives its last event. An abort waits for that event too, so that the
 * work has stopped when the promise rejects, and work that had finished is not lost.
 */
export async function perform(start: () => Tag, observers: Observers = {}): Promise<EventRecord> {
  const { signal, onStdout, onStderr, onProgress } = observers;
  checkSignal(signal);
  callback("onStdout", onStdout);
  callback("onStderr", onStderr);
  callback("onProgress", onProgress);
  const observed = onStdout ?? onStderr ?? onProgress;
  const context = observed && new AsyncResource("statesandbox");

  const tag = attempt(start);
  const operation: Operation = { observers, context, finish: () => undefined };
  operations.set(tag, operation);
  const withdraw =
    signal &&
    onAbort(signal, () => {
      native.cancel(tag);
    });
  const event = await new Promise<EventRecord>((finish) => (operation.finish = finish));
  withdraw?.();

  // Thrown here, after the await, so that the stack leads to the caller.
  if (operation.thrown) {
    // Of the calls that have callbacks, only a claim and a fork deliver anything.
    if (event.handle) await perform(() => native.closeSandbox(event.handle as SandboxHandle));
    throw operation.thrown.error;
  }
  if (event.error) throw toError(event.error, signal);
  return event;
}

/** The same for a call that runs on Node's thread pool. */
export async function performJob(start: () => Promise<EventRecord>): Promise<EventRecord> {
  const event = await attempt(start);
  if (event.error) throw toError(event.error);
  return event;
}
