import assert from "node:assert/strict";
import { test } from "node:test";

import { ALL_TRAFFIC, CommandExitError } from "e2b";

import { create, eventually, output, preview } from "./support.mjs";

// An HTTPS server that answers "hello" to this token, and "who?" to any other.
const { ORIGIN, ORIGIN_TOKEN, ORIGIN_CERTIFICATE } = process.env;
const GET = `curl -sS https://${ORIGIN}/hello`;

test("the allowlist can be changed while the sandbox runs", async (t) => {
  const sandbox = await create(t, { allowInternetAccess: false });
  await sandbox.files.write("ca.pem", ORIGIN_CERTIFICATE);
  const get = () => output(sandbox, `${GET} --cacert ca.pem`);
  await assert.rejects(get(), CommandExitError);
  await sandbox.updateNetwork({ allowOut: [ORIGIN], denyOut: [ALL_TRAFFIC] });
  assert.equal(await get(), "who?");
  assert.deepEqual((await sandbox.getInfo()).network.allowOut, [ORIGIN]);
  await sandbox.updateNetwork({ denyOut: [ALL_TRAFFIC] });
  await assert.rejects(get(), CommandExitError);
});

test("a rule's header reaches its host, and the sandbox cannot read it", async (t) => {
  const network = (token) => ({
    allowOut: [ORIGIN],
    denyOut: [ALL_TRAFFIC],
    rules: { [ORIGIN]: [{ transform: { headers: { Authorization: `Bearer ${token}` } } }] },
  });
  const sandbox = await create(t, { network: network(ORIGIN_TOKEN) });
  assert.equal(await output(sandbox, GET), "hello");
  assert(!(await output(sandbox, `env; ${GET} -v 2>&1`)).includes(ORIGIN_TOKEN));
  assert(!JSON.stringify(await sandbox.getInfo()).includes(ORIGIN_TOKEN));
  await sandbox.updateNetwork(network("another-token"));
  assert.equal(await output(sandbox, GET), "who?");
});

async function servePage(t, options) {
  const sandbox = await create(t, options);
  await sandbox.files.write("page", "the page");
  await sandbox.commands.run("python3 -m http.server -b 127.0.0.1 8000", { background: true });
  return sandbox;
}

test("getHost leads to a port of the sandbox", async (t) => {
  const sandbox = await servePage(t);
  await eventually(async () => (await preview(sandbox, 8000, "/page")).body === "the page");
  assert.equal((await preview(sandbox, 8000, "/v2/sandboxes")).status, 404);
  assert.equal((await preview(sandbox, 8001, "/page")).status, 502);
});

test("a private preview needs the traffic token", async (t) => {
  const sandbox = await servePage(t, { network: { allowPublicTraffic: false } });
  const token = { "e2b-traffic-access-token": sandbox.trafficAccessToken };
  await eventually(async () => (await preview(sandbox, 8000, "/page", token)).body === "the page");
  assert.equal((await preview(sandbox, 8000, "/page")).status, 403);
});
