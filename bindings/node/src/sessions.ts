// Shells and interpreters, which keep their state between steps.
import * as arg from "./arguments.js";
import { runToEnd, STEP_OPTIONS, toCommand } from "./commands.js";
import { native, type SessionHandle } from "./native.js";
import { perform } from "./operations.js";
import { Process, unlessClosed } from "./process.js";
import { toCell, toResult } from "./results.js";
import type { Cell, Command, Result, SpawnOptions, StepOptions } from "./types.js";

export abstract class Session implements AsyncDisposable {
  /** @internal */
  protected readonly handle: SessionHandle;

  /** @internal */
  constructor(handle: unknown) {
    this.handle = handle as SessionHandle;
  }

  /** Interrupts the running step, and keeps the state. */
  async interrupt(): Promise<void> {
    await perform(() => native.interrupt(this.handle));
  }

  async close(): Promise<void> {
    await unlessClosed(perform(() => native.closeSession(this.handle)));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

/** A bash whose directory, variables and functions persist. */
export class Shell extends Session {
  async run(script: string, options: StepOptions = {}): Promise<Result> {
    const command = toCommand(arg.string("the script", script), options, STEP_OPTIONS);
    return runToEnd(() => native.sessionRun(this.handle, command), options, toResult);
  }

  /** Starts a background command from the shell's directory and exported variables. */
  spawn(command: Command, options: SpawnOptions = {}): Promise<Process> {
    return Process.start((record) => native.sessionSpawn(this.handle, record), command, options);
  }
}

/** A Python or JavaScript interpreter whose variables persist. */
export class Interpreter extends Session {
  async run(code: string, options: StepOptions = {}): Promise<Cell> {
    const command = toCommand(arg.string("the code", code), options, STEP_OPTIONS);
    return runToEnd(() => native.sessionRun(this.handle, command), options, toCell);
  }
}
