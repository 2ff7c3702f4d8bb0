// An argument that is too large is refused by its name.
import assert from "node:assert/strict";
import { test } from "node:test";

import { openRuntime } from "./support.mjs";

test("a claim's large option is named", async (t) => {
  const rt = await openRuntime(t);
  const tags = Object.fromEntries(Array.from({ length: 20_000 }, (_, n) => [n, n]));
  for (const [options, message] of [
    [{ metadata: tags }, /metadata: is larger than 16 KiB/],
    [{ allow: new Array(500_001).fill("a.test") }, /allow: has more than 500,000 values/],
    [{ env: { BIG: "x".repeat(5 << 20) } }, /env "BIG" is too long/],
  ]) {
    await assert.rejects(rt.sandbox(options), { name: "InvalidArgument", message });
  }
});
