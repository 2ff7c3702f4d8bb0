// The groups of named methods on a runtime. The core checks their arguments.
import { checkpointId, imageName, isRecord, table } from "./arguments.js";
import { InvalidArgument, NotFound, SandboxClosed } from "./errors.js";
import type { Caller } from "./json.js";
import type * as t from "./types.js";

/** @internal Gives a handle for each entry of a listing, less those that have gone since. */
export async function findEach<T extends object, Info extends { id: string }>(
  listed: Info[],
  find: (id: string) => T | Promise<T>,
): Promise<(T & Info)[]> {
  const found: (T & Info)[] = [];
  for (const info of listed) {
    try {
      // Not assigned, since a sandbox refuses that for its options.
      const fields = Object.getOwnPropertyDescriptors(info);
      found.push(Object.defineProperties(await find(info.id), fields) as T & Info);
    } catch (error) {
      if (!(error instanceof NotFound || error instanceof SandboxClosed)) throw error;
    }
  }
  return found;
}

type CheckpointRef = t.Checkpoint | string;
type ImageRef = t.Image | string;

export abstract class Service {
  /** @internal */
  protected readonly call: Caller;

  /** @internal */
  constructor(call: Caller) {
    this.call = call;
  }
}

export class Pools extends Service {
  async add(name: string, config: t.PoolConfig & t.CallOptions = {}): Promise<void> {
    await this.call("pools.add", config, { name });
  }

  async remove(name: string, options: t.CallOptions = {}): Promise<void> {
    await this.call("pools.remove", options, { name });
  }

  list(options: t.CallOptions = {}): Promise<t.Named[]> {
    return this.call("pools.list", options);
  }
}

export class Checkpoints extends Service {
  list(options: t.CallOptions = {}): Promise<t.Checkpoint[]> {
    return this.call("checkpoints.list", options);
  }

  async get(id: CheckpointRef, options: t.CallOptions = {}): Promise<t.Checkpoint> {
    return this.call("checkpoints.get", options, { id: checkpointId(id) });
  }

  async diff(a: CheckpointRef, b: CheckpointRef, options: t.CallOptions = {}): Promise<t.Change[]> {
    return this.call("checkpoints.diff", options, { a: checkpointId(a), b: checkpointId(b) });
  }

  /** The workdir's changes from `a` to `b`, for `git apply`. `workdir` is for an image. */
  async patch(
    a: CheckpointRef,
    b: CheckpointRef,
    options: t.PatchOptions & { workdir?: t.Path } = {},
  ): Promise<string> {
    const between = { a: checkpointId(a), b: checkpointId(b) };
    return (await this.call.forData("checkpoints.patch", options, between)).toString();
  }

  /** One file, as a sandbox that started from the checkpoint would have it. */
  async read(id: CheckpointRef, path: t.Path, options: t.CallOptions = {}): Promise<Buffer> {
    return this.call.forData("checkpoints.read", options, { id: checkpointId(id), path });
  }

  async delete(id: CheckpointRef, options: t.CallOptions = {}): Promise<void> {
    await this.call("checkpoints.delete", options, { id: checkpointId(id) });
  }

  /** Writes the checkpoint to one file on the host. */
  async export(id: CheckpointRef, path: t.Path, options: t.LongCallOptions = {}): Promise<void> {
    await this.call("checkpoints.export", options, { id: checkpointId(id), path });
  }

  import(path: t.Path, options: t.LongCallOptions = {}): Promise<t.Checkpoint> {
    return this.call("checkpoints.import", options, { path });
  }

  /** The store's problems; none when it is sound. */
  verify(options: t.LongCallOptions = {}): Promise<string[]> {
    return this.call("checkpoints.verify", options);
  }

  /** Frees what no checkpoint uses, and gives the number of bytes. */
  gc(options: t.LongCallOptions = {}): Promise<number> {
    return this.call("checkpoints.gc", options);
  }
}

// The message leaves the value out, since it may hold a password.
function credentials(auth: unknown): object {
  if (isRecord(auth)) return auth;
  if (Array.isArray(auth) && auth.length === 2) {
    const [username, password] = auth as unknown[];
    return { username, password };
  }
  throw new InvalidArgument("auth must be { username, password }, or a list of those two");
}

export class Images extends Service {
  /** Fetches an image from its registry, by a name as Docker spells it. */
  async pull(name: string, options: t.PullOptions = {}): Promise<t.Image> {
    const { auth = null } = table("the options", options);
    const given = auth === null ? undefined : credentials(auth);
    return this.call("images.pull", options, { name, auth: given });
  }

  /** Reads an OCI layout (a folder or an archive), a `docker save` archive, or a tar of a root. */
  import(path: t.Path, name: string, options: t.LongCallOptions = {}): Promise<t.Image> {
    return this.call("images.import", options, { path, name });
  }

  /** An image with no files. */
  create(name: string, options: t.CallOptions = {}): Promise<t.Image> {
    return this.call("images.create", options, { name });
  }

  list(options: t.CallOptions = {}): Promise<t.Image[]> {
    return this.call("images.list", options);
  }

  /** An image that is in the store. It never pulls. */
  async get(name: ImageRef, options: t.CallOptions = {}): Promise<t.Image> {
    return this.call("images.get", options, { name: imageName(name) });
  }

  /** Writes the image to the host, as an OCI archive. */
  async export(name: ImageRef, path: t.Path, options: t.LongCallOptions = {}): Promise<void> {
    await this.call("images.export", options, { name: imageName(name), path });
  }

  /** Removes the name. The space comes back at the next `gc`. */
  async delete(name: ImageRef, options: t.CallOptions = {}): Promise<void> {
    await this.call("images.delete", options, { name: imageName(name) });
  }

  /** Frees what no name, checkpoint or sandbox needs, and gives the number of bytes. */
  gc(options: t.LongCallOptions = {}): Promise<number> {
    return this.call("images.gc", options);
  }
}

export class Workspaces extends Service {
  list(options: t.CallOptions = {}): Promise<t.Named[]> {
    return this.call("workspaces.list", options);
  }

  async delete(name: string, options: t.CallOptions = {}): Promise<void> {
    await this.call("workspaces.delete", options, { name });
  }
}

export class Tenants extends Service {
  create(name: string, settings: t.TenantSettings & t.CallOptions = {}): Promise<t.Tenant> {
    return this.call("tenants.create", settings, { name });
  }

  /** Changes the settings that are given, and keeps the rest. */
  update(name: string, settings: t.TenantSettings & t.CallOptions): Promise<t.Tenant> {
    return this.call("tenants.update", settings, { name });
  }

  list(options: t.CallOptions = {}): Promise<t.Tenant[]> {
    return this.call("tenants.list", options);
  }

  async delete(name: string, options: t.CallOptions = {}): Promise<void> {
    await this.call("tenants.delete", options, { name });
  }
}

export class Tokens extends Service {
  issue(tenant: string, options: t.TokenOptions = {}): Promise<string> {
    return this.call("tokens.issue", options, { tenant });
  }

  /** Also closes the sandboxes that the token claimed. */
  async revoke(token: string, options: t.CallOptions = {}): Promise<void> {
    await this.call("tokens.revoke", options, { token });
  }
}

export class Policy extends Service {
  /** What the rules say of a command, which is not run. */
  check(command: t.Command, options: t.CallOptions = {}): Promise<t.Verdict> {
    return this.call("policy.check", options, { cmd: command });
  }
}

export class Audit extends Service {
  /** Oldest first. */
  async events(filter: t.AuditFilter = {}): Promise<t.AuditEvent[]> {
    const { since } = filter;
    const instant = since instanceof Date ? { since: since.getTime() / 1000 } : {};
    return this.call("audit.events", filter, instant);
  }

  /** The log's problems; none when its chain is whole. */
  verify(options: t.CallOptions = {}): Promise<string[]> {
    return this.call("audit.verify", options);
  }
}
