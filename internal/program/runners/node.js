// Runs programs in Node. protocol.go describes the descriptors and frames.

/** @param {{marker: string, chunkBytes: number, graceMs: number, memoryBytes: number, mark: string}} settings */
function serveNode(settings) {
  const { writeSync } = require("node:fs");
  const { Socket } = require("node:net");
  const { Writable } = require("node:stream");
  const { Console } = require("node:console");
  const { Worker } = require("node:worker_threads");
  const { parse } = JSON;

  for (const name of Object.keys(process.env)) delete process.env[name];
  if (settings.mark) process.env[settings.mark] = "1";
  Object.assign(require, { main: module }); // a script may do its work only if it is the main one

  /** Writes at once, so that a loop that never yields loses no logs. @param {Uint8Array} bytes */
  function write(bytes) {
    for (let written = 0; written < bytes.length; ) {
      try {
        written += writeSync(1, bytes, written);
      } catch (error) {
        const { code } = /** @type {NodeJS.ErrnoException} */ (error);
        if (code === "EPIPE") process.kill(0, "SIGKILL"); // the host is gone
        if (code !== "EAGAIN") throw error;
      }
    }
  }

  const output = new Writable({
    write(chunk, _encoding, done) {
      write(chunk);
      done();
    },
  });
  for (const stream of ["stdout", "stderr"]) Object.defineProperty(process, stream, { value: Object.assign(output, { fd: 1 }) });
  globalThis.console = new Console(output);

  const input = new Socket({ fd: 3, readable: true, writable: false });
  // While no reply is due, only the program's own timers and I/O keep Node going.
  const holdIfWaiting = () => (guest.awaitsHost() ? input.ref() : input.unref());
  const [more, last, newline] = [`${settings.marker}+`, `${settings.marker}.`, "\n"].map((text) => Buffer.from(text));
  const guest = createGuest({
    send(json) {
      const bytes = Buffer.from(json);
      for (let start = 0; start < bytes.length; start += settings.chunkBytes) {
        const end = start + settings.chunkBytes;
        write(Buffer.concat([end < bytes.length ? more : last, bytes.subarray(start, end), newline]));
      }
      holdIfWaiting();
    },
    print: (line) => write(Buffer.from(`${line}\n`)),
  });

  let partial = "";
  let kept = false;
  /** @type {(() => boolean) | undefined} */
  let hasQueuedWork;
  input.setEncoding("utf8").on("data", (chunk) => {
    const lines = String(chunk).split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop() ?? "";
    for (const line of lines) {
      const message = parse(line);
      if (message.type === "run") {
        kept = message.kept;
        process.exitCode = 0; // an earlier program may have set it
        if (/\bexit\b/.test(message.code)) hasQueuedWork ??= watchQueues(); // watching slows every promise
      }
      guest.receive(message);
    }
    holdIfWaiting();
  });
  input.on("end", () => setInterval(() => {}, 1000)); // the watcher ends the whole group
  function conclude() {
    if (Number(process.exitCode)) guest.fail(`the program set process.exitCode to ${process.exitCode}`);
    else guest.idle();
  }
  // The program's own handlers come first: node:test, for one, gives its verdict in them.
  process.on("beforeExit", () => {
    if (kept) setImmediate(conclude);
    else process.off("exit", conclude).on("exit", conclude);
  });
  // An exit with status 0 ends the program well, unless it drops work. The host reports any other exit as a crash.
  const { exit: exitNode } = process;
  process.exit = (...code) => {
    const dropsWork = guest.awaitsHost() || hasQueuedWork?.() !== false;
    if (!Number(code[0] ?? process.exitCode) && !dropsWork) {
      if (process.getActiveResourcesInfo().some((kind) => /Timeout|TCP/.test(kind))) console.log("process.exit ended the timers and connections that were still open.");
      guest.leave();
      process.off("exit", conclude).on("exit", conclude);
    }
    return exitNode(...code);
  };
  // An exit handler that calls process.exit skips the later ones, and so conclude.
  process.on("exit", () => {
    if (!process.listeners("exit").includes(conclude)) return;
    const { exit } = process;
    process.exit = (code) => {
      process.exitCode = code ?? process.exitCode;
      conclude();
      return exit();
    };
  });
  process.on("uncaughtException", guest.fail);
  process.on("unhandledRejection", (reason, promise) => guest.rejected(promise, reason));
  process.on("rejectionHandled", guest.handled);

  new Worker(`(${watchNode})(require("node:worker_threads").workerData)`, { eval: true, workerData: settings, execArgv: [] }).unref();
}

/** Gives a test of whether I/O or a command is under way, or a callback or a rejection is due. Node's list of active resources omits the latter, and has I/O that has just ended. */
function watchQueues() {
  const due = new Set();
  require("node:async_hooks").createHook({
    init: (id, kind) => /^(TickObject|Microtask|Immediate|PROCESSWRAP|FSREQ|GETADDRINFO|WRITEWRAP|TCPCONNECT)/.test(kind) && due.add(id),
    before: (id) => due.delete(id),
  }).enable();
  const settled = new WeakSet();
  const continued = new WeakSet();
  /** The newest settled promises. Node tells of a rejection among them only later. @type {object[]} */
  const recent = [];
  /** What each continuation that has not begun waits for. @type {Map<object, object>} */
  const awaited = new Map();
  require("node:v8").promiseHooks.createHook({
    init(promise, parent) {
      if (!parent) return;
      awaited.set(promise, parent);
      continued.add(parent);
    },
    before: (promise) => awaited.delete(promise),
    settled(promise) {
      settled.add(promise);
      awaited.delete(promise);
      if (recent.push(promise) > 100) recent.shift();
    },
  });
  /** @param {object} promise */
  const isLostFailure = (promise) => !continued.has(promise) && /^Promise {\s*<rejected>/.test(require("node:util").inspect(promise));
  return () => due.size > 0 || recent.some(isLostFailure) || [...awaited.values()].some((promise) => settled.has(promise));
}

/**
 * Runs in a thread of its own, since the program may never yield. It reports
 * where the program is when told to stop, or when buffers, which lie outside
 * the capped heap, have grown too large.
 * @param {Parameters<typeof serveNode>[0]} settings
 */
function watchNode(settings) {
  const { writeSync } = require("node:fs");
  const { Socket } = require("node:net");
  let stopping = false;

  /** @param {Failure["kind"]} kind */
  function stop(kind) {
    if (stopping) return;
    stopping = true;
    setTimeout(() => process.kill(0, "SIGKILL"), settings.graceMs);
    /** @param {string} stack */
    const report = (stack) => {
      const failure = { kind, message: "out of memory", stack: stack.slice(0, settings.chunkBytes / 2) };
      try {
        writeSync(1, `${settings.marker}!${JSON.stringify({ type: "done", broken: true, failure })}\n`);
      } catch (error) {
        if (/** @type {NodeJS.ErrnoException} */ (error).code === "EPIPE") process.kill(0, "SIGKILL");
      }
    };
    setTimeout(report, 500, ""); // an idle program never pauses
    const session = new (require("node:inspector").Session)();
    /** @type {Map<string, string>} */
    const urls = new Map();
    session.connectToMainThread();
    session.on("Debugger.scriptParsed", ({ params }) => urls.set(params.scriptId, params.url));
    session.on("Debugger.paused", ({ params }) => {
      const places = params.callFrames.map((frame) => frame.location).filter((at) => urls.get(at.scriptId) === "program");
      report(places.map((at) => `program:${at.lineNumber + 1}:${(at.columnNumber ?? 0) + 1}`).join(" "));
    });
    session.post("Debugger.enable");
    session.post("Debugger.pause");
  }

  new Socket({ fd: 4, readable: true, writable: false }).on("close", () => stop("timeout")).resume();
  setInterval(() => process.memoryUsage.rss() > settings.memoryBytes && stop("worker-exit"), 50);
}
