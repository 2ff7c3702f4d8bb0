import * as arg from "./arguments.js";
import { SandboxClosed } from "./errors.js";
import { type Caller, decode, parse } from "./json.js";
import {
  type EventRecord,
  type FileRecord,
  native,
  type SandboxHandle,
  type WriterHandle,
} from "./native.js";
import { perform } from "./operations.js";
import { unlessClosed } from "./process.js";
import type {
  CallOptions,
  Change,
  Entry,
  LongCallOptions,
  Metadata,
  MetadataOptions,
  Path,
  Size,
  UserOptions,
  WaitOptions,
} from "./types.js";

const Action = {
  read: 1,
  write: 2,
  list: 3,
  stat: 4,
  exists: 5,
  mkdir: 6,
  remove: 7,
  rename: 8,
  upload: 9,
  download: 10,
} as const;
const Flag = { recursive: 1, setMode: 2, setSize: 4, append: 8 } as const;

export interface ReadOptions extends UserOptions {
  offset?: Size;
  /** At most this much; to the end by default. */
  size?: Size | null;
}

/** The changes at a path. `for await` gives them until it is closed. */
export class Watch implements AsyncIterable<Change>, AsyncDisposable {
  readonly #call: Caller;
  readonly #id: string;
  #closed = false;

  /** @internal */
  constructor(call: Caller, id: string) {
    this.#call = call;
    this.#id = id;
  }

  /** The next change. */
  read(options: WaitOptions = {}): Promise<Change> {
    return this.#call("watch.read", options, { id: this.#id });
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Change, void> {
    try {
      for (;;) yield await this.read();
    } catch (error) {
      if (!(error instanceof SandboxClosed && this.#closed)) throw error;
    }
  }

  close(): Promise<void> {
    this.#closed = true;
    return unlessClosed(this.#call("watch.close", {}, { id: this.#id }));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

/** A file in the making. Only `close` writes it: disposing of it before that aborts it. */
export class Writer implements AsyncDisposable {
  readonly #handle: WriterHandle;

  /** @internal */
  constructor(event: EventRecord) {
    this.#handle = event.handle as WriterHandle;
  }

  /** Adds bytes, or text as UTF-8. If it fails, the file can no longer be written. */
  async write(data: string | Uint8Array, options: CallOptions = {}): Promise<void> {
    arg.known(options, ["signal"]);
    await perform(() => native.writerWrite(this.#handle, arg.bytes("data", data)), options);
  }

  /** Writes the file, with the bytes of every `write` so far, awaited or not. */
  async close(): Promise<void> {
    await perform(() => native.closeWriter(this.#handle));
  }

  /** Drops the bytes, and leaves the file as it was. Does nothing after `close`. */
  async abort(): Promise<void> {
    await perform(() => native.abortWriter(this.#handle));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.abort();
  }
}

function modeFields(mode: number | null = null): { flags: number; mode?: number } {
  if (mode === null) return { flags: 0 };
  return { flags: Flag.setMode, mode: arg.integer("mode", mode, 0, 0o7777) };
}

/** The sandbox's files, as its user or `user` sees them. Relative paths start at the workspace. */
export class Files {
  readonly #handle: SandboxHandle;
  readonly #call: Caller;

  /** @internal */
  constructor(handle: SandboxHandle, call: Caller) {
    this.#handle = handle;
    this.#call = call;
  }

  #request(
    action: keyof typeof Action,
    path: Path,
    options: LongCallOptions & UserOptions,
    fields: Partial<FileRecord> = {},
    start: "file" | "openWriter" = "file",
  ): Promise<EventRecord> {
    const user = arg.user(options.user);
    const record = { action: Action[action], path: arg.text("the path", path), user, ...fields };
    return perform(() => native[start](this.#handle, record), options);
  }

  /** Writes text as UTF-8, or bytes, and makes the parent directories. */
  async write(
    path: Path,
    data: string | Uint8Array,
    options: UserOptions & { mode?: number | null; append?: boolean } = {},
  ): Promise<void> {
    arg.known(options, ["mode", "append", "user", "signal"]);
    const fields = { ...modeFields(options.mode), data: arg.bytes("data", data) };
    if (arg.flag("append", options.append)) fields.flags |= Flag.append;
    await this.#request("write", path, options, fields);
  }

  /** A `write` whose bytes come in pieces. Nothing changes inside until it is closed. */
  async writer(path: Path, options: UserOptions & { mode?: number | null } = {}): Promise<Writer> {
    arg.known(options, ["mode", "user", "signal"]);
    return new Writer(
      await this.#request("write", path, options, modeFields(options.mode), "openWriter"),
    );
  }

  async read(path: Path, options: ReadOptions = {}): Promise<Buffer> {
    arg.known(options, ["offset", "size", "user", "signal"]);
    const { offset = 0, size = null } = options;
    const event = await this.#request("read", path, options, {
      offset: arg.size("offset", offset, 0),
      ...(size !== null && { flags: Flag.setSize, size: arg.size("size", size, 0) }),
    });
    return event.data ?? Buffer.alloc(0);
  }

  /** Invalid bytes are replaced. */
  async readText(path: Path, options: ReadOptions = {}): Promise<string> {
    return (await this.read(path, options)).toString();
  }

  async list(path: Path = ".", options: UserOptions = {}): Promise<Entry[]> {
    arg.known(options, ["user", "signal"]);
    return decode(parse(await this.#request("list", path, options))) as Entry[];
  }

  /** A link describes itself. */
  async stat(path: Path, options: UserOptions = {}): Promise<Entry> {
    arg.known(options, ["user", "signal"]);
    return decode(parse(await this.#request("stat", path, options))) as Entry;
  }

  /** As `stat`, with the owner and what a link leads to. */
  metadata(path: Path, options: UserOptions = {}): Promise<Metadata> {
    return this.#call("files.metadata", options, { path });
  }

  /** Changes what is given. A link is changed itself, and has no mode to change. */
  async setMetadata(path: Path, options: MetadataOptions): Promise<void> {
    await this.#call("files.set_metadata", options, { path });
  }

  /** Makes `path` a symbolic link to `target`, or with `hard` another name of that file. */
  async link(
    path: Path,
    target: Path,
    options: UserOptions & { hard?: boolean } = {},
  ): Promise<void> {
    await this.#call("files.link", options, { path, target });
  }

  async exists(path: Path, options: UserOptions = {}): Promise<boolean> {
    arg.known(options, ["user", "signal"]);
    return parse(await this.#request("exists", path, options)) as boolean;
  }

  /** Makes the parents too. */
  async mkdir(path: Path, options: UserOptions = {}): Promise<void> {
    arg.known(options, ["user", "signal"]);
    await this.#request("mkdir", path, options);
  }

  async remove(path: Path, options: UserOptions & { recursive?: boolean } = {}): Promise<void> {
    arg.known(options, ["recursive", "user", "signal"]);
    const flags = arg.flag("recursive", options.recursive) ? Flag.recursive : 0;
    await this.#request("remove", path, options, { flags });
  }

  async rename(from: Path, to: Path, options: UserOptions = {}): Promise<void> {
    arg.known(options, ["user", "signal"]);
    await this.#request("rename", from, options, { other: arg.text("the new path", to) });
  }

  /** Follows the changes to a file, or in a directory, from now on. */
  async watch(path: Path, options: UserOptions & { recursive?: boolean } = {}): Promise<Watch> {
    const { id } = await this.#call<{ id: string }>("files.watch", options, { path });
    return new Watch(this.#call, id);
  }

  /** Copies a file or a tree in, merging with what is there. Links stay links. */
  async upload(
    hostPath: Path,
    path: Path,
    options: LongCallOptions & UserOptions = {},
  ): Promise<void> {
    arg.known(options, ["user", "signal", "onProgress"]);
    await this.#request("upload", path, options, { other: arg.text("the host path", hostPath) });
  }

  /** Copies a file or a tree out, likewise. */
  async download(
    path: Path,
    hostPath: Path,
    options: LongCallOptions & UserOptions = {},
  ): Promise<void> {
    arg.known(options, ["user", "signal", "onProgress"]);
    await this.#request("download", path, options, { other: arg.text("the host path", hostPath) });
  }
}
