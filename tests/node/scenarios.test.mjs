// Runs the list in tests/scenarios, which Python and asyncio run too.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { inspect, isDeepStrictEqual } from "node:util";

import { openRuntime, root, ss, tempDir } from "./support.mjs";

const FOLDER = join(root, "tests/scenarios");
const TIMES = ["timeout", "wait", "idle_timeout", "max_lifetime", "max_age", "ttl"];

const camel = (name) => name.replace(/_(.?)/g, (_, letter) => letter.toUpperCase());
const mapEntries = (object, change) => Object.fromEntries(Object.entries(object).map(change));
const isTable = (value) => value?.constructor === Object;

function toOption([name, value]) {
  return TIMES.includes(name) ? [`${camel(name)}Ms`, value && value * 1000] : [camel(name), value];
}

class Player {
  temp = tempDir();

  constructor(names) {
    this.names = names;
  }

  lookUp(path) {
    return path.split(".").reduce((value, name) => value[camel(name)], this.names);
  }

  resolve(value) {
    if (Array.isArray(value)) return value.map((item) => this.resolve(item));
    if (!isTable(value)) return value;
    if ("$" in value) return this.lookUp(value.$);
    if ("$hex" in value) return Buffer.from(value.$hex, "hex");
    if ("$temp" in value) return join(this.temp, value.$temp);
    if ("$root" in value) {
      execFileSync(join(FOLDER, "root.sh"), [join(this.temp, value.$root)]);
      return join(this.temp, value.$root);
    }
    if ("$collect" in value) {
      this.names[value.$collect] = "";
      return (text) => (this.names[value.$collect] += text);
    }
    return mapEntries(value, ([key, item]) => [key, this.resolve(item)]);
  }

  // The keys under `metadata` are the user's own, and must come back as they were given.
  matches(value, wanted, spell = camel) {
    if (Array.isArray(wanted)) {
      return value.length === wanted.length && wanted.every((w, i) => this.matches(value[i], w));
    }
    if (!isTable(wanted)) return isDeepStrictEqual(value, wanted);
    if ("$not" in wanted) return !this.matches(value, wanted.$not);
    if (value === null) return false;
    if ("$min" in wanted) return value >= wanted.$min;
    if ("$contains" in wanted && typeof value === "string") return value.includes(wanted.$contains);
    if ("$contains" in wanted) return value.some((item) => this.matches(item, wanted.$contains));
    return Object.entries(wanted).every(([key, item]) =>
      this.matches(value[spell(key)], item, key === "metadata" ? String : camel),
    );
  }

  async act(step) {
    if (step.get) return this.lookUp(step.get);
    if (step.drain) {
      const pieces = [];
      for await (const { stream, data } of this.lookUp(step.drain)) {
        if (stream === "stdout") pieces.push(data);
      }
      return Buffer.concat(pieces).toString();
    }
    const args = this.resolve(step.args ?? []);
    if (step.with) args.push(mapEntries(this.resolve(step.with), toOption));
    const [, owner, method] = /(.*)\.(.*)/.exec(step.call);
    return this.lookUp(owner)[camel(method)](...args);
  }

  async outcome(step) {
    if (!step.raises) return this.act(step);
    const error = await this.act(step).then(
      () => assert.fail(`${JSON.stringify(step)} did not fail`),
      (thrown) => thrown,
    );
    assert.ok(error instanceof ss[step.raises], `${JSON.stringify(step)} gave ${inspect(error)}`);
    if (step.errno) assert.equal(error.code, step.errno);
    return error;
  }

  async step(step) {
    const deadline = Date.now() + (step.eventually ? 30_000 : 0);
    let value = await this.outcome(step);
    while ("is" in step && !this.matches(value, this.resolve(step.is))) {
      assert.ok(Date.now() < deadline, `${JSON.stringify(step)} gave ${inspect(value)}`);
      await sleep(10);
      value = await this.outcome(step);
    }
    if (step.as) this.names[step.as] = value;
  }
}

for (const file of readdirSync(FOLDER).filter((name) => name.endsWith(".json"))) {
  for (const [name, steps] of Object.entries(JSON.parse(readFileSync(join(FOLDER, file))))) {
    test(`${basename(file, ".json")}: ${name}`, async (t) => {
      const rt = await openRuntime(t, join(FOLDER, "runtime.toml"));
      const player = new Player({ rt, sb: await rt.sandbox() });
      for (const step of steps) await player.step(step);
    });
  }
}
