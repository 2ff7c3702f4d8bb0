// The options that calls take and the records that they give.
//
// A time is in seconds unless its name ends in `Ms`; an instant is in seconds since the epoch.
// `null` as a timeout or a limit means none.

/** Bytes, or text as people type it: "512M", "1.5GiB". */
export type Size = number | string;
/** Bytes serve for a name that is not UTF-8. */
export type Path = string | Uint8Array;
/** A bash script, or a program and its arguments. */
export type Command = string | readonly (string | Uint8Array)[];
export type Env = Readonly<Record<string, string | undefined>>;
/** A name or a uid, either perhaps with ":group". Without an image there is only "agent". */
export type User = string | number;
/** A set of names that later versions may add to. */
export type OneOf<Known extends string> = Known | (string & {});

/** What a command, a shell's step or an interpreter's cell did. */
export interface Result {
  /** The command exited by itself, with status 0. */
  ok: boolean;
  /** 128 + n when signal n ended it. */
  exitCode: number;
  signal: number | null;
  reason: OneOf<"exited" | "signaled" | "timeout" | "out_of_memory" | "disk_full" | "killed">;
  /** Invalid bytes are replaced, and a cut is marked. */
  stdout: string;
  stderr: string;
  stdoutBytes: Buffer;
  stderrBytes: Buffer;
  /** Past `maxOutput` the head and the tail are kept; the sizes are the true ones. */
  truncated: boolean;
  stdoutSize: number;
  stderrSize: number;
  /** In seconds. */
  duration: number;
  cpuTime: number | null;
  peakMemory: number | null;
  /** The network destinations refused in this sandbox while the command ran. */
  denied: string[];
  /** The shell or interpreter lost its process, and has a new one. */
  restarted: boolean;
}

export interface CellError {
  name: string;
  message: string;
  traceback: string;
}

export interface Cell extends Result {
  /** The last expression, as the language prints it. */
  value: string | null;
  error: CellError | null;
  /** Figures and rich values in order, each by media type. */
  outputs: Record<string, string | Buffer>[];
}

export interface CallOptions {
  /** Cancels the call, which then rejects with an `AbortError`. */
  signal?: AbortSignal;
}

export interface UserOptions extends CallOptions {
  /** Whom to act as; the sandbox's own user by default. */
  user?: User | null;
}

export interface Progress {
  phase: string;
  done: number;
  total: number | null;
}

export interface LongCallOptions extends CallOptions {
  onProgress?: (progress: Progress) => void;
}

export interface WaitOptions extends CallOptions {
  /** Zero polls. Running out rejects with a `TimeoutError`, and kills nothing. */
  timeoutMs?: number | null;
}

/** A host path that appears inside. A plain object with the same fields does as well. */
export class Mount {
  readonly writable?: boolean;

  constructor(
    readonly source: Path,
    readonly target: Path,
    options: { writable?: boolean } | boolean = {},
  ) {
    this.writable = typeof options === "boolean" ? options : (options.writable ?? false);
  }
}

/**
 * A value that a sandbox can have sent to `hosts`, in the headers of HTTPS, and cannot read. A plain
 * object with the same fields does as well, but shows its value when it is logged.
 */
export class Secret {
  readonly hosts: readonly string[];
  /** Every request to them gets the value as this header. */
  readonly header?: string | null;

  constructor(
    readonly value: string,
    options: { hosts: readonly string[]; header?: string | null },
  ) {
    this.hosts = options.hosts;
    this.header = options.header;
    const shown = () => ({ hosts: this.hosts, header: this.header });
    for (const name of [Symbol.for("nodejs.util.inspect.custom"), "toJSON"]) {
      Object.defineProperty(this, name, { value: shown });
    }
  }
}

/** What a claim may set, and an update replace. */
export interface LiveOptions {
  allow?: readonly string[];
  /** By the name of the variable that holds each one's placeholder. */
  secrets?: Readonly<Record<string, Secret>> | null;
  metadata?: Readonly<Record<string, string>>;
  idleTimeout?: number | null;
  idleTimeoutMs?: number | null;
  /** It counts from the claim. */
  maxLifetime?: number | null;
  maxLifetimeMs?: number | null;
}

/** Whom a client acts for. */
export interface Identity {
  tenant: string;
  scopes: string[];
  /** As in the audit log; null for the operator. */
  tokenId: string | null;
  /** In seconds since the epoch, or null for never. */
  expires: number | null;
}

/** What a sandbox holds now, and what it has used since its claim. In bytes and seconds. */
export interface Usage {
  memory: number;
  cpuTime: number;
  disk: number;
  processes: number;
  bytesSent: number;
  bytesReceived: number;
}

/** What a claim may set, and a pool may give as defaults. */
interface Environment {
  /** The root to run in. Its `env`, `workdir` and `user` apply unless these options set them. */
  image?: Image | string | null;
  /** Of each call that names none. */
  user?: User | null;
  checkpoint?: Checkpoint | string | null;
  allow?: readonly string[];
  env?: Env;
  memory?: Size | null;
  cpus?: number | null;
  processes?: number | null;
  disk?: Size | null;
  workdir?: Path;
  mounts?: readonly Mount[];
  /** The host's own programs. "node" is the running one. */
  tools?: readonly (string | { name: string; path: Path })[];
}

export interface SandboxOptions extends Environment, LiveOptions, LongCallOptions {
  pool?: string;
  poolLabels?: readonly string[];
  workspace?: string | null;
  directory?: Path | null;
  /** When to fetch `image` from its registry; "missing" by default. */
  pull?: "missing" | "always" | "never";
  /** Shares a checkpoint's or a parent's files with no copy. An image always does. */
  copyOnWrite?: boolean;
  hostPorts?: readonly number[];
  /** How long to queue at a pool's limit. */
  wait?: number | null;
  waitMs?: number | null;
}

export interface ForkOptions extends SandboxOptions {
  /** False gives the fork a clean home. */
  home?: boolean;
  /** As for a checkpoint. */
  include?: readonly Path[];
}

export interface PoolConfig extends Environment {
  min?: number;
  max?: number;
  maxAge?: number | null;
  maxAgeMs?: number | null;
  limit?: number | null;
  labels?: readonly string[];
  rootfs?: Path;
  writable?: readonly Path[];
  interpreters?: readonly string[];
  preload?: readonly string[];
  syscalls?: OneOf<"default" | "debug">;
}

/** The keys of the configuration file, in either spelling. */
export interface Config {
  require?: readonly string[];
  region?: string;
  images?: {
    mirrors?: Readonly<Record<string, string>>;
    /** The registries to reach over plain HTTP. */
    insecure?: readonly string[];
    [key: string]: unknown;
  };
  pools?: Readonly<Record<string, PoolConfig>>;
  [key: string]: unknown;
}

export interface RuntimeOptions {
  stateDir?: Path | null;
  /** The configuration itself, or the path of a TOML or JSON file. */
  config?: Config | Path | null;
}

interface OutputOptions extends CallOptions {
  /** Zero is refused. The default is two minutes, and none for `spawn`. */
  timeoutMs?: number | null;
  /** For each stream; "10M" by default. */
  maxOutput?: Size | null;
  mergeStderr?: boolean;
}

export interface StepOptions extends OutputOptions {
  /** The whole of stdin. */
  input?: string | Uint8Array | null;
  /** Gets all the text as it arrives, never half a character. Throwing cancels the call. */
  onStdout?: (text: string) => void;
  onStderr?: (text: string) => void;
  /** Rejects with `CommandFailed` unless the result is `ok`. */
  check?: boolean;
}

export interface CodeOptions extends StepOptions {
  language?: OneOf<"python" | "javascript">;
}

export interface RunOptions extends StepOptions, UserOptions {
  cwd?: Path | null;
  env?: Env | null;
}

export interface SpawnOptions extends OutputOptions, UserOptions {
  cwd?: Path | null;
  env?: Env | null;
  /** Keeps stdin open for `write`. */
  stdin?: boolean;
  pty?: readonly [rows: number, cols: number] | { rows: number; cols: number } | null;
  /** Past `maxOutput` unread bytes: drop the oldest, or slow the writer. */
  overflow?: "drop" | "block";
}

export interface Chunk {
  stream: "stdout" | "stderr";
  data: Buffer;
  /** How many bytes were dropped just before these. */
  skipped: number;
}

export interface ProcessInfo {
  id: string;
  pid: number;
  command: string;
  running: boolean;
  pty: boolean;
  started: number;
}

export interface Entry {
  name: string;
  /** The exact name, present only where it is not UTF-8. */
  nameBytes?: Buffer;
  type: string;
  size: number;
  mode: number;
  mtime: number;
}

export interface Metadata extends Entry {
  uid: number;
  gid: number;
  /** Of a symbolic link. */
  target: string | null;
  /** The exact target, present only where it is not UTF-8. */
  targetBytes?: Buffer;
  /** The same for hard links to one file. */
  linkId: string | null;
  /** Its extended attributes that are named "user.*". */
  attributes: Record<string, string>;
}

export interface MetadataOptions extends UserOptions {
  mode?: number;
  uid?: number;
  gid?: number;
  mtime?: number;
  /** Extended attributes, named "user.*". `null` removes one. */
  attributes?: Readonly<Record<string, string | null>>;
}

export interface Checkpoint {
  id: string;
  digest: string;
  label: string | null;
  created: number;
  files: number;
  size: number;
  bytesAdded: number;
  /** The `id` of the image that it names. */
  imageId: string | null;
}

export interface CheckpointOptions extends LongCallOptions {
  label?: string | null;
  /** Patterns as in .gitignore, from the top of the workspace. */
  exclude?: readonly string[];
  /** "~/.cache", or paths in it. */
  include?: readonly Path[];
}

export interface PatchOptions extends LongCallOptions {
  /** Patterns as in .gitignore, from the workdir. */
  exclude?: readonly string[];
}

export interface RestoreOptions extends LongCallOptions {
  /** Only these are put back, and no process is ended. */
  paths?: readonly Path[] | null;
  /** Rewritten files get the present mtime. */
  touch?: boolean;
  /** Needed to restore onto a host `directory`. */
  overwriteHost?: boolean;
}

export interface Change {
  path: string;
  /** The exact path, present only where it is not UTF-8. */
  pathBytes?: Buffer;
  kind: OneOf<"added" | "modified" | "deleted">;
}

/** A root file system in the store, and what its sandboxes start with. */
export interface Image {
  name: string;
  /** The digest of its configuration. */
  id: string;
  /** The digest of its manifest, as a registry knows it. */
  digest: string;
  size: number;
  created: number;
  env: Record<string, string>;
  workdir: string;
  user: string;
  entrypoint: string[];
  cmd: string[];
  /** All of its settings, as OCI spells them: `Env`, `Labels` and so on. */
  config: Record<string, unknown>;
  /** Of the last entry in its history. */
  comment: string;
}

export interface CommitOptions extends LongCallOptions {
  /** Each key replaces that of the image's `config`; null removes it. */
  config?: Record<string, unknown>;
  comment?: string;
}

export interface PullOptions extends LongCallOptions {
  /** The default comes from Docker's config.json. */
  auth?:
    { username: string; password: string } | readonly [username: string, password: string] | null;
}

export interface Named {
  name: string;
  [field: string]: unknown;
}

export interface TenantSettings {
  sandboxes?: number | null;
  commands?: number | null;
  commandsPerSecond?: number | null;
  memory?: Size | null;
  storage?: Size | null;
  /** These four bound one sandbox's limits. */
  maxMemory?: Size | null;
  maxCpus?: number | null;
  maxProcesses?: number | null;
  maxDisk?: Size | null;
  /** The number of its named workspaces. */
  workspaces?: number | null;
  /** Their total size. */
  workspaceStorage?: Size | null;
  allow?: readonly string[];
  pools?: readonly string[];
  /** Patterns of the operator's images that it may use, or cause to be pulled. */
  images?: readonly string[];
  tier?: string;
}

export interface Tenant extends Required<TenantSettings> {
  name: string;
  memory: number | null;
  storage: number | null;
  maxMemory: number | null;
  maxDisk: number | null;
  workspaceStorage: number | null;
}

export interface TokenOptions extends CallOptions {
  scopes?:
    | readonly OneOf<"run" | "files" | "checkpoints" | "images" | "network" | "host" | "audit">[]
    | null;
  ttl?: number | null;
  ttlMs?: number | null;
}

export interface Verdict {
  action: OneOf<"allow" | "warn" | "deny">;
  rule: string | null;
  reason: string | null;
}

export interface AuditFilter extends CallOptions {
  tenant?: string | null;
  sandbox?: string | null;
  action?: string | null;
  since?: number | Date | null;
  /** The `seq` of the last event that the caller has. */
  after?: number | null;
  /** The most events to give, from the oldest on. */
  limit?: number | null;
}

export interface AuditEvent {
  seq: number;
  time: number;
  tenant: string;
  sandbox: string | null;
  action: string;
  outcome: string;
  detail: unknown;
}

export interface DoctorReport {
  ok: boolean;
  /** These two are missing where no sandbox can be made. */
  state?: { ok: boolean; path: string | null; detail: string | null };
  claims?: Record<string, { ok: boolean; detail: string | null }>;
  layers: Record<string, { state: OneOf<"hard" | "watched" | "off">; [field: string]: unknown }>;
  images: { ok: boolean; users: OneOf<"real" | "emulated">; detail: string; cure: string | null };
  [field: string]: unknown;
}
