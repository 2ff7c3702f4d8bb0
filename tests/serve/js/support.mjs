// What the test files share. test_javascript.py starts the server, and sets the variables.
import assert from "node:assert/strict";
import http from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

import { Sandbox } from "e2b";

for (const name of ["E2B_API_URL", "E2B_SANDBOX_URL", "E2B_DOMAIN", "E2B_API_KEY"]) {
  assert(process.env[name], `without ${name} the client dials E2B: use ./dev test serve`);
}

/** A sandbox that is killed when the test `t` ends. */
export async function create(t, options = {}, kind = Sandbox) {
  const sandbox = await kind.create(options);
  t.after(() => sandbox.kill());
  return sandbox;
}

export async function output(sandbox, command, options) {
  return (await sandbox.commands.run(command, options)).stdout;
}

/** The first true value that `check` gives. */
export async function eventually(check) {
  const deadline = Date.now() + 30_000;
  for (;;) {
    const value = await check();
    if (value) return value;
    assert(Date.now() < deadline, `it did not happen in time: ${check}`);
    await sleep(20);
  }
}

/** Asks for a preview's host at the server's address, as wildcard DNS would have it. */
export async function preview(sandbox, port, path, headers = {}) {
  const options = { headers: { ...headers, host: sandbox.getHost(port) } };
  const answer = await new Promise((resolve, reject) => {
    http.get(process.env.E2B_SANDBOX_URL + path, options, resolve).on("error", reject);
  });
  return { status: answer.statusCode, body: await text(answer) };
}
