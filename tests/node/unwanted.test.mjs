// What a call has made does not outlive a call that rejects.
import assert from "node:assert/strict";
import { test } from "node:test";

import { openRuntime } from "./support.mjs";

/** Keeps Node's loop from hearing of anything, while the library works on. */
function holdUp(milliseconds) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, milliseconds);
}

test("a fork whose onProgress throws, after the fork is made, leaves no sandbox", async (t) => {
  const rt = await openRuntime(t);
  const sb = await rt.sandbox();
  await sb.files.write("f", "x");
  const onProgress = () => {
    holdUp(300);
    throw new RangeError("from the callback");
  };
  await assert.rejects(sb.fork({ onProgress }), RangeError);
  assert.deepEqual(
    (await rt.sandboxes()).map(({ id }) => id),
    [sb.id],
  );
});
