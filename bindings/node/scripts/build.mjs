// Builds the addon from source, into prebuilt/. With --if-needed, as at install, an addon that is
// already there and loads on this machine is kept.
import { spawnSync } from "node:child_process";
import { copyFileSync, mkdirSync, renameSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { availableParallelism } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

const root = resolve(fileURLToPath(import.meta.url), "../../../..");
const addon = join(root, "bindings/node/prebuilt", `${process.platform}-${process.arch}.node`);
const build = join(root, "build/npm");

function fail(message) {
  console.error(`statesandbox: ${message}`);
  process.exit(1);
}

// In a process of its own, since a library that does not fit this machine may crash its loader.
function addonLoads() {
  const probe = ["-e", "require(process.argv[1]).version()", addon];
  return spawnSync(process.execPath, probe, { stdio: "ignore" }).status === 0;
}

function requireTools() {
  const tools = [
    ["cmake", "cmake"],
    ["make", "make"],
    [process.env.CXX?.split(" ")[0] || "c++", "g++"],
  ];
  const missing = tools.filter(([program]) => spawnSync(program, ["--version"]).error);
  if (missing.length > 0) {
    const packages = missing.map(([, name]) => name).join(" ");
    fail(`the addon must be compiled. On Debian or Ubuntu:\n  sudo apt-get install ${packages}`);
  }
}

// Its output goes to stderr, because `npm pack` answers on stdout.
function cmake(...args) {
  if (spawnSync("cmake", args, { stdio: ["ignore", 2, 2] }).status !== 0) {
    fail("the addon could not be built; CMake gives the cause above.");
  }
}

function compile() {
  const headers = createRequire(import.meta.url)("node-api-headers").include_dir;
  const jobs = process.env.CMAKE_BUILD_PARALLEL_LEVEL || String(availableParallelism());
  cmake("-S", root, "-B", build, "-DSBX_NODE=ON", `-DSBX_NODE_API_INCLUDE=${headers}`);
  cmake("--build", build, "--target", "statesandbox_node", "--parallel", jobs);
  // Renamed into place: a running program may have the old file mapped.
  mkdirSync(dirname(addon), { recursive: true });
  copyFileSync(join(build, "lib/statesandbox.node"), `${addon}.new`);
  renameSync(`${addon}.new`, addon);
  // For a host that needs it installed.
  copyFileSync(join(build, "bin/statesandbox-helper"), join(dirname(addon), "statesandbox-helper"));
}

if (!(process.argv.includes("--if-needed") && addonLoads())) {
  requireTools();
  compile();
  if (basename(dirname(root)) === "node_modules") rmSync(dirname(build), { recursive: true });
}
