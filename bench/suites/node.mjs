// A command from Node, against execFile.
import { execFile } from "node:child_process";
import { promisify } from "node:util";

import { Sandbox } from "statesandbox";

const ROUNDS = 1000;
const WARM_UP = 100;

const sandbox = await Sandbox.create();
const run = promisify(execFile);
const cases = [
  { name: "command", work: () => sandbox.run(["/bin/true"], { check: true }), samples: [] },
  { name: "exec_file", work: () => run("/bin/true"), samples: [] },
];
for (let round = 0; round < WARM_UP + ROUNDS; round++) {
  // Each case follows itself as often as it follows the other.
  for (const { work, samples } of cases.reverse()) {
    const start = performance.now();
    await work();
    samples.push((performance.now() - start) / 1000);
  }
}
await sandbox.close();
for (const { name, samples } of cases) {
  console.log(JSON.stringify({ name, unit: "s", samples: samples.slice(WARM_UP) }));
}
