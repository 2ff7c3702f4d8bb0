import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";

import { FileNotFoundError, InvalidArgumentError } from "e2b";

import { create, eventually, output } from "./support.mjs";

test("files are written, listed, moved and removed", async (t) => {
  const { files } = await create(t);
  const odd = 'a/é "b" %20+.txt';
  const written = await files.write(odd, "héllo");
  assert.deepEqual([written.path, written.type], [`/home/user/${odd}`, "file"]);
  assert.equal(await files.read(odd), "héllo");
  await files.write([
    { path: "a/b/one", data: "1" },
    { path: "a/empty", data: "" },
  ]);
  assert.equal(await files.read("a/empty"), "");
  assert.deepEqual([await files.makeDir("a/c"), await files.makeDir("a/c")], [true, false]);
  await files.rename(odd, "a/c/moved");
  assert.deepEqual(
    (await files.list("a", { depth: 2 })).map((entry) => `${entry.type} ${entry.name}`),
    ["dir b", "file one", "dir c", "file moved", "file empty"],
  );
  const info = await files.getInfo("a/c/moved");
  assert.deepEqual([info.size, info.mode, info.owner], [6, 0o644, "user"]);
  assert(info.modifiedTime instanceof Date);
  await files.remove("a");
  assert.equal(await files.exists("a"), false);
});

test("a file belongs to the user who wrote it", async (t) => {
  const sandbox = await create(t);
  await sandbox.files.write("/opt/roots", "x", { user: "root" });
  await sandbox.files.write("users", "x");
  assert.equal(await output(sandbox, "stat -c %U /opt/roots users"), "root\nuser\n");
});

test("bytes survive every way up and down", async (t) => {
  const { files } = await create(t);
  const bytes = randomBytes(1 << 20);
  const blob = new Blob([bytes]);
  const uploads = {
    multipart: [blob],
    raw: [await blob.arrayBuffer(), { useOctetStream: true }],
    gzip: [blob, { gzip: true }],
    stream: [blob.stream()],
    gzipStream: [blob.stream(), { gzip: true }],
  };
  for (const [name, [data, options]] of Object.entries(uploads)) {
    await files.write(name, data, options);
    assert(bytes.equals(await files.read(name, { format: "bytes" })), name);
  }
  assert(bytes.equals(await files.read("raw", { format: "bytes", gzip: true })));
  assert(bytes.equals(await buffer(await files.read("raw", { format: "stream" }))));
  assert.equal((await files.read("raw", { format: "blob" })).size, bytes.length);
});

test("a signed URL needs no key, and serves one path until it expires", async (t) => {
  const sandbox = await create(t);
  const body = new FormData();
  body.append("file", new Blob(["signed"]), "ignored");
  const upload = await sandbox.uploadUrl("up.txt", { useSignatureExpiration: 600 });
  assert.equal((await fetch(upload, { method: "POST", body })).status, 200);
  const download = await sandbox.downloadUrl("up.txt");
  assert.equal(await (await fetch(download)).text(), "signed");

  assert.equal((await fetch(download.replace("up.txt", ".profile"))).status, 401);
  const expired = await sandbox.downloadUrl("up.txt", { useSignatureExpiration: -10 });
  assert.equal((await fetch(expired)).status, 401);
});

/** The distinct events under a directory while `script` runs there. */
async function watched(t, script) {
  const sandbox = await create(t);
  await sandbox.files.write("w/deep/old", "x");
  const events = new Set();
  const note = ({ type, name }) => void events.add(`${type} ${name}`);
  const watch = await sandbox.files.watchDir("w", note, { recursive: true });
  await sandbox.commands.run(`${script}; mkdir done`, { cwd: "/home/user/w" });
  await eventually(() => events.delete("create done"));
  await watch.stop();
  return [...events];
}

test("a watch reports new, written and removed files, at any depth", async (t) => {
  assert.deepEqual(await watched(t, "echo x >deep/new; rm deep/old"), [
    "create deep/new",
    "write deep/new",
    "remove deep/old",
  ]);
});

// E2B's own service has the events "chmod" and "rename" for these.
test("a watch reports a new mode as a write, and a move as a removal and a creation", async (t) => {
  assert.deepEqual(await watched(t, "chmod 600 deep/old; mv deep/old new"), [
    "write deep/old",
    "remove deep/old",
    "create new",
  ]);
});

test("a bad path gives the client's own errors", async (t) => {
  const { files } = await create(t);
  await assert.rejects(files.read("absent"), FileNotFoundError);
  await assert.rejects(files.getInfo("absent"), FileNotFoundError);
  await assert.rejects(files.list("absent"), FileNotFoundError);
  await assert.rejects(files.rename("absent", "other"), FileNotFoundError);
  await assert.rejects(files.watchDir("absent", assert.fail), FileNotFoundError);
  await assert.rejects(files.read("/tmp"), InvalidArgumentError);
  await assert.rejects(files.write("/tmp", "x"), InvalidArgumentError);
});
