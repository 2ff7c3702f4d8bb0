import { types } from "node:util";

import * as arg from "./arguments.js";
import { attempt, InvalidArgument } from "./errors.js";
import { type Caller, caller, parse, send } from "./json.js";
import { closeRuntime, openRuntime, toRuntimeRecord } from "./lifetime.js";
import { native, type RuntimeHandle } from "./native.js";
import { performJob } from "./operations.js";
import { claim, Sandbox, type SandboxInfo, toInfo } from "./sandbox.js";
import {
  Audit,
  Checkpoints,
  findEach,
  Images,
  Policy,
  Pools,
  Tenants,
  Tokens,
  Workspaces,
} from "./services.js";
import type * as t from "./types.js";

const READY_TIMEOUT_MS = 10_000;

/** One tenant's view of a runtime, within the scopes of its token. */
export class Client {
  readonly checkpoints: Checkpoints;
  readonly images: Images;
  readonly workspaces: Workspaces;
  readonly audit: Audit;
  /** @internal */
  protected readonly handle: RuntimeHandle;
  /** @internal */
  protected readonly call: Caller;

  /** @internal */
  constructor(handle: RuntimeHandle) {
    if (!types.isExternal(handle)) throw new InvalidArgument("use `await Runtime.open(options)`");
    this.handle = handle;
    this.call = caller((method, json) => native.runtimeCall(handle, method, json));
    this.checkpoints = new Checkpoints(this.call);
    this.images = new Images(this.call);
    this.workspaces = new Workspaces(this.call);
    this.audit = new Audit(this.call);
  }

  /** Claims a sandbox. `onProgress` follows the pull of an `image` that is not in the store. */
  sandbox(options: t.SandboxOptions = {}): Promise<Sandbox> {
    return claim((json) => native.claim(this.handle, json), options);
  }

  /** The open sandboxes, or those whose metadata has all of these entries. */
  async sandboxes(
    options: t.CallOptions & Pick<t.LiveOptions, "metadata"> = {},
  ): Promise<(Sandbox & SandboxInfo)[]> {
    const listed = await this.call<SandboxInfo[]>("sandboxes", options);
    return findEach(listed.map(toInfo), (id) => this.get(id));
  }

  /** Its tenant and scopes. Rejects once the token has expired or is revoked. */
  identity(options: t.CallOptions = {}): Promise<t.Identity> {
    return this.call("identity", options);
  }

  /** A new handle on a running sandbox. */
  get(id: string): Sandbox {
    return new Sandbox(attempt(() => native.getSandbox(this.handle, arg.string("id", id))));
  }
}

/** The operator's handle: it owns the pools and the state directory, and has every scope. */
export class Runtime extends Client implements AsyncDisposable {
  readonly pools = new Pools(this.call);
  readonly tenants = new Tenants(this.call);
  readonly tokens = new Tokens(this.call);
  readonly policy = new Policy(this.call);
  #closing?: Promise<void>;

  /** Opens a runtime, whose pools fill in the background. */
  static async open(options: t.RuntimeOptions = {}): Promise<Runtime> {
    return new Runtime(await openRuntime(options));
  }

  /** The same as `open`, named as `Sandbox.create` is. */
  static create(options: t.RuntimeOptions = {}): Promise<Runtime> {
    return Runtime.open(options);
  }

  /** Resolves once every pool holds its minimum. Waits ten seconds by default. */
  async waitReady(options: t.WaitOptions = {}): Promise<void> {
    const { timeoutMs = READY_TIMEOUT_MS } = options;
    await this.call("wait_ready", options, { timeoutMs });
  }

  /** A handle that acts as the token's tenant. The token is checked on every call. */
  client(token: string): Client {
    return new Client(attempt(() => native.client(this.handle, arg.string("the token", token))));
  }

  /** In Prometheus's text format. */
  metrics(options: t.CallOptions = {}): Promise<string> {
    return this.call("metrics", options);
  }

  async stats(options: t.CallOptions = {}): Promise<Record<string, unknown>> {
    return (await this.#report("stats", options)) as Record<string, unknown>;
  }

  async doctor(options: t.CallOptions = {}): Promise<t.DoctorReport> {
    return (await this.#report("doctor", options)) as t.DoctorReport;
  }

  // A report keeps the core's spelling, because some of its keys are the user's own names.
  async #report(method: string, options: t.CallOptions): Promise<unknown> {
    return parse(await send((json) => native.runtimeCall(this.handle, method, json), options));
  }

  /** Closes every sandbox, and resolves once they are gone. */
  close(): Promise<void> {
    return (this.#closing ??= closeRuntime(this.handle));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

/** Tries each isolation layer on this host, even one where no runtime can open. */
export async function doctor(options: t.RuntimeOptions = {}): Promise<t.DoctorReport> {
  const record = toRuntimeRecord(options);
  return parse(await performJob(() => native.doctor(record))) as t.DoctorReport;
}
