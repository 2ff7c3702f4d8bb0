// The driver of a JavaScript interpreter. protocol.hpp describes the channel and its frames.
//
// It needs only the standard library of Node 18. The file is one function, which the host's
// command line calls with that line's own `require` and `import`. The arguments after that line
// name the modules to preload.
//
// Cells run through the inspector's console mode, the one way to have both top-level `await` and
// `const` declarations that last, and that a later cell may repeat.
(function drive(
  /** @type {NodeRequire} */ load,
  /** @type {(name: string) => Promise<unknown>} */ importModule,
) {
  "use strict";
  const fs = load("fs");
  const inspector = load("inspector");
  const { builtinModules, createRequire } = load("module");
  const net = load("net");
  const path = load("path");
  const { pathToFileURL } = load("url");
  const util = load("util");
  const vm = load("vm");

  const NULL = "/dev/null";
  const HOOKS = 'globalThis[Symbol.for("statesandbox")]';
  // As long as the keyword that it replaces, so that columns in stack traces stay right.
  const IMPORT = "$mport";
  const STATIC_IMPORT = /^[ \t]*import\s*(?:([\w$\s,{}*]+?)\s*from\s*)?(["'][^"'\n]+["'])/gm;
  const DYNAMIC_IMPORT = /(?<![\w$.])import(?=\s*\()/g;
  const NOTEBOOK_LINE = /^\s*(?:!+\s*[\w./-]+(?:\s+[^\s&|?=]|\s*$)|%%?[a-z])/i;

  const channel = new net.Socket({ fd: 3 });
  const session = new inspector.Session();
  const hooks = { start: () => {}, taken: /** @type {unknown} */ (undefined) };
  const starter = new vm.Script(`${HOOKS}.start()`, { filename: "<driver>" });
  /** @type {string[]} */
  let frames = ["\0"];
  let cells = 0;
  /** @type {((error: Error) => void) | undefined} */
  let abandon;

  /** @param {string} kind */
  function add(kind, text = "") {
    frames.push(kind + Buffer.from(text).toString("latin1").replaceAll("\0", "\xc0\x80") + "\0");
  }

  /** @param {string} kind */
  function send(kind, text = "") {
    add(kind, text);
    channel.write(frames.join(""), "latin1");
    frames = [];
  }

  /** Node has no dup2, but a new descriptor takes the lowest free number.
   * @param {string[]} paths */
  function openStreams(paths) {
    paths.forEach((name, fd) => {
      try {
        fs.closeSync(fd);
      } catch {
        // The cell closed it.
      }
      const opened = fs.openSync(name, fd ? fs.constants.O_WRONLY : fs.constants.O_RDONLY);
      // Another thread took the number, and the cell's output would land in its file.
      if (opened !== fd) process.exit(1);
    });
  }

  function renewStdin() {
    /** @type {import("fs").ReadStream | undefined} */
    let stream;
    Object.defineProperty(process, "stdin", {
      configurable: true,
      get: () => (stream ??= fs.createReadStream("/proc/self/fd/0")),
    });
  }

  /** Node remembers for ever that a package had no package.json, so a failed look-up would hide a
   * later install. This fails first.
   * @param {string} name @param {string} code */
  function checkInstalled(name, code) {
    if (/^[./#]|:/.test(name) || builtinModules.includes(name)) return;
    const folder = name.split("/", name.startsWith("@") ? 2 : 1).join("/");
    const roots = createRequire(path.resolve("cell")).resolve.paths(name) ?? [];
    const endings = ["", ".js", ".json", ".node"];
    if (roots.some((root) => endings.some((end) => fs.existsSync(path.join(root, folder + end)))))
      return;
    throw Object.assign(new Error(`Cannot find module '${name}'`), { code });
  }

  /** @param {string} name */
  function cellRequire(name) {
    checkInstalled(name, "MODULE_NOT_FOUND");
    return createRequire(path.resolve("cell"))(name);
  }

  /** @param {unknown} specifier */
  async function cellImport(specifier) {
    const name = String(specifier);
    checkInstalled(name, "ERR_MODULE_NOT_FOUND");
    return importModule(name.startsWith(".") ? pathToFileURL(name).href : name);
  }

  /** @param {string} source */
  function compiles(source) {
    try {
      new vm.Script(`(async () => {${source}\n})`);
      return true;
    } catch {
      return false;
    }
  }

  /** The declarations that do what an import statement does.
   * @param {string} statement @param {string | undefined} clause @param {string} specifier */
  function declarationsFor(statement, clause, specifier) {
    const loaded = `await ${IMPORT}(${specifier})`;
    const parts = (clause ?? "").match(/\{[^}]*\}|\*\s*as\s+[\w$]+|[\w$]+/g) ?? [];
    const targets = parts.map((part) => {
      if (part.startsWith("{")) return part.replace(/\s+as\s+/g, ": ").replaceAll("\n", " ");
      return part.startsWith("*") ? part.replace(/\*\s*as\s+/, "") : `{ default: ${part} }`;
    });
    const text = targets.map((target) => `const ${target} = ${loaded};`).join(" ");
    return (text || `void ${loaded};`) + statement.replace(/[^\n]/g, "");
  }

  /** The inspector's scripts cannot import, so each import becomes a call. V8 itself tells code
   * from the same letters in a string or a comment: only in code can a change break the syntax.
   * @param {string} source */
  function rewriteImports(source) {
    if (!source.includes("import")) return source;
    /** @param {string} text */
    const declare = (text) => text.replace(STATIC_IMPORT, declarationsFor);
    const declared = source.replace(STATIC_IMPORT, (statement, clause, specifier, at) => {
      const kept =
        declare(source.slice(0, at)) + statement + declare(source.slice(at + statement.length));
      return compiles(kept) ? statement : declarationsFor(statement, clause, specifier);
    });
    if (!compiles(declared)) return declared;
    return declared.replace(DYNAMIC_IMPORT, (keyword, at) => {
      /** @param {string} word */
      const fits = (word) =>
        compiles(declared.slice(0, at) + word + declared.slice(at + keyword.length));
      // `enum` is reserved, so it fits only in text, or as the name of a method.
      return fits("enum") ? keyword : IMPORT;
    });
  }

  /** The value behind one of the inspector's handles.
   * @param {import("inspector").Runtime.RemoteObject} remote */
  function take({ objectId, unserializableValue, value }) {
    if (unserializableValue) return vm.runInThisContext(unserializableValue);
    if (!objectId) return value;
    const functionDeclaration = `function (value) { ${HOOKS}.taken = value; }`;
    session.post("Runtime.callFunctionOn", {
      objectId,
      functionDeclaration,
      arguments: [{ objectId }],
    });
    return hooks.taken;
  }

  function interruption() {
    return Object.assign(new Error("the cell was interrupted"), {
      name: "Interrupted",
      stack: undefined,
    });
  }

  /** Runs a cell, and gives the value of its last expression, boxed in an array.
   * @param {string} source @param {string} name @param {() => void} started
   * @returns {Promise<[unknown]>} */
  function evaluate(source, name, started) {
    const expression = `${rewriteImports(source)}\n//# sourceURL=${name}`;
    const request = { expression, replMode: true, awaitPromise: true, objectGroup: "cell" };
    return new Promise((resolve, reject) => {
      abandon = reject;
      hooks.start = () => {
        started();
        session.post("Runtime.evaluate", request, (failure, answer) => {
          if (failure) return reject(interruption());
          const details = answer.exceptionDetails;
          const value = take(details?.exception ?? answer.result);
          session.post("Runtime.releaseObjectGroup", { objectGroup: "cell" });
          if (!details) {
            // A cell that ends with `main()` is not over until that is.
            return util.types.isPromise(value)
              ? value.then((got) => resolve([got]), reject)
              : resolve([value]);
          }
          // Nothing ran, so the stack does not say where the fault is.
          if (
            value instanceof SyntaxError &&
            !value.stack?.includes("<cell-") &&
            details.text === "Uncaught"
          ) {
            value.stack = `${value}\n    at ${name}:${details.lineNumber + 1}:${details.columnNumber + 1}`;
          }
          reject(value);
        });
      };
      try {
        starter.runInThisContext({ breakOnSigint: true });
      } catch {
        reject(interruption());
      }
    });
  }

  /** `!ls` is valid JavaScript, so it cannot be run as a command. When it fails, this says why.
   * @param {unknown} error @param {string} name */
  function explainNotebookSyntax(error, name) {
    if (!(error instanceof SyntaxError || error instanceof ReferenceError)) return;
    const place = new RegExp(`${name}:(\\d+)`).exec(error.stack ?? "");
    const line = (place && sources.get(name)?.[Number(place[1]) - 1]) ?? "";
    if (!NOTEBOOK_LINE.test(line)) return;
    const message =
      `${error.message}. Only Python cells take !commands and %magics. To run a command, write ` +
      `require("child_process").execSync("ls", { stdio: "inherit" })`;
    error.stack = error.stack?.replace(error.message, () => message);
    error.message = message;
  }

  /** @param {unknown} error */
  function report(error) {
    const real = util.types.isNativeError(error) || error instanceof Error;
    const { name, message, stack } = real
      ? /** @type {Error} */ (error)
      : {
          name: "Error",
          message: typeof error === "string" ? error : util.inspect(error),
          stack: undefined,
        };
    const lines = String(stack ?? `${name}: ${message}`).split("\n");
    // The story starts at the cell: what led there is this file's.
    const last = lines.findLastIndex((line) => /^\s+at .*<cell-\d+>/.test(line));
    const kept = lines.filter(
      (line, at) =>
        !/^\s+at /.test(line) || (!line.includes("<driver>") && (last < 0 || at <= last)),
    );
    add("N", String(name));
    add("M", String(message));
    add("T", kept.map(withSourceLine).join("\n") + "\n");
    return name === "Interrupted" ? 130 : 1;
  }

  /** @type {Map<string, string[]>} */
  const sources = new Map();

  /** @param {string} frame */
  function withSourceLine(frame) {
    const place = /^\s+at .*(<cell-\d+>):(\d+)/.exec(frame);
    const line = place && sources.get(place[1])?.[Number(place[2]) - 1];
    return line ? `${frame}\n      ${line.trim()}` : frame;
  }

  /** Adds each value to the cell's outputs: an object of MIME types as it is, or else as text.
   * @param {...unknown} values */
  function display(...values) {
    for (const value of values) {
      const entries = value && typeof value === "object" ? Object.entries(value) : [];
      const rich = entries.length > 0 && entries.every(([key]) => /^[\w.+-]+\/[\w.+-]+$/.test(key));
      add("O");
      for (const [mime, form] of rich ? entries : [["text/plain", util.inspect(value)]]) {
        if (form instanceof Uint8Array)
          add("B", `${mime}\n${Buffer.from(form).toString("base64")}`);
        else add("P", `${mime}\n${typeof form === "string" ? form : JSON.stringify(form)}`);
      }
    }
  }

  /** Takes on the claim's surroundings.
   * @param {string[]} settings */
  function settle([cwd, ...variables]) {
    for (const variable of variables) {
      const equals = variable.indexOf("=");
      process.env[variable.slice(0, equals)] = variable.slice(equals + 1);
    }
    try {
      process.chdir(cwd);
    } catch {
      process.exit(1); // the host gives the cell to a successor, whose start will say what is wrong
    }
  }

  /** @param {string} request */
  async function serve(request) {
    // The second word asks for a limit on the size of files, which Node cannot set.
    const [first, , codePath, ...streams] = request.trim().split(" ");
    let source;
    try {
      source = fs.readFileSync(codePath, "utf8");
      openStreams(streams);
    } catch {
      openStreams([NULL, NULL, NULL]);
      add("L");
      return send("D");
    }
    if (first === "1") {
      const end = source.indexOf("\0\0");
      settle(source.slice(0, end).split("\0"));
      source = source.slice(end + 2);
    }
    const name = `<cell-${++cells}>`;
    sources.set(name, source.split("\n"));
    renewStdin();
    let status = 0;
    try {
      const [value] = await evaluate(source, name, () => send("S"));
      if (value !== undefined) add("V", util.inspect(value));
    } catch (error) {
      explainNotebookSyntax(error, name);
      status = report(error);
    }
    abandon = undefined;
    // Lets a rejection that nothing handled be printed in the cell that caused it.
    await new Promise(setImmediate);
    openStreams([NULL, NULL, NULL]);
    send("D", String(status));
    sayReady();
  }

  function sayReady() {
    send("R", fs.readFileSync("/proc/loadavg", "latin1").trim().split(" ").pop());
  }

  async function prepare() {
    fs.closeSync(4);
    openStreams([NULL, NULL, NULL]);
    // Made while 1 and 2 are not pipes, these write straight to whatever has those numbers.
    process.stdout.write("");
    process.stderr.write("");
    session.connect();
    Object.defineProperty(globalThis, Symbol.for("statesandbox"), { value: hooks });
    Object.defineProperty(globalThis, IMPORT, { value: cellImport });
    const { resolve, cache } = load;
    Object.assign(globalThis, { display, require: Object.assign(cellRequire, { resolve, cache }) });
    for (const name of process.argv.splice(1)) {
      try {
        load(name);
      } catch (error) {
        return send("F", `cannot preload ${name}: ${String(error).split("\n")[0]}`);
      }
    }
    process.on("SIGINT", () => abandon?.(interruption()));
    process.on("uncaughtException", (error) => console.error("Uncaught", error));
    // A first cell is several times slower than a second.
    util.inspect(await evaluate("({})", "<cell-0>", () => {}));
    channel.on("data", (request) => void serve(String(request)));
    channel.on("close", () => process.exit());
    sayReady();
  }

  // Node sets the globals of a command line's script back once that has run.
  setImmediate(prepare);
});
