// The side of the protocol that goja, Node and mossbed share.

/** @param {Host} host */
function createGuest(host) {
  const stringify = writingBigInts(JSON.stringify);
  Object.assign(JSON, { stringify });
  // Otherwise a forgotten await puts "[object Promise]" into a file, a command or a prompt.
  Reflect.defineProperty(Promise.prototype, Symbol.toPrimitive, {
    configurable: true,
    writable: true,
    value() {
      throw new TypeError("a promise was used as text or a number; await it first");
    },
  });
  /** @type {Map<number, {resolve(value: unknown): void, reject(error: Error): void, error: Error}>} */
  const waiting = new Map();
  /** Rejections that nothing has handled yet. @type {Map<unknown, unknown>} */
  const unhandled = new Map();
  let lastId = 0;
  let leaving = false;
  /** Identifies the running program, so that a finished one's leftovers cannot end the next. @type {{returned?: {value: unknown}} | null} */
  let running = null;
  /** @type {(source: string) => any} */
  let evaluate = (source) => (0, eval)(source);

  /** @type {Bindings["call"]} */
  function call(name, args) {
    // Made now, while the stack still shows the line that called.
    const error = new Error();
    return new Promise((resolve, reject) => {
      const loss = findLoss(args, true);
      if (loss || !running) {
        const message = loss ? `${name}: arguments${loss.path} is ${loss.what}, ${loss.remedy ?? "which is not JSON"}` : "the program has ended";
        throw Object.assign(error, { message, code: "INVALID_ARGUMENT" });
      }
      waiting.set(++lastId, { resolve, reject, error });
      host.send(stringify({ type: "call", id: lastId, waiting: waiting.size, name, args }));
    });
  }

  /** @type {(name: string) => (args?: unknown, more?: unknown) => Promise<unknown>} */
  const toolFunction = (name) => (args = {}, more) =>
    // A number is the index that map passes.
    more === undefined || typeof more === "number" ? call(name, args) : Promise.reject(new TypeError(`tools.${name} takes one object; put all arguments in it`));

  /** @param {{value?: unknown, failure?: Failure}} ending */
  function end(ending) {
    if (!running) return;
    const message = stringify({ type: "done", waiting: waiting.size, broken: leaving, ...ending });
    running = null;
    host.send(message);
    waiting.clear();
    unhandled.clear();
  }

  /** @param {unknown} thrown */
  function fail(thrown) {
    /** @type {Failure} */
    const failure = { kind: "exception", message: formatValue(thrown) };
    if (thrown instanceof Error) {
      failure.stack = String(thrown.stack);
      if ("code" in thrown && typeof thrown.code === "string") failure.code = thrown.code;
    }
    end({ failure });
  }

  /** @param {unknown} value */
  function succeed(value) {
    const loss = value === undefined ? null : findLoss(value);
    if (loss) end({ failure: { kind: "invalid-output", message: `result${loss.path} is ${loss.what}; return plain JSON` } });
    else end({ value });
  }

  /**
   * Runs the program's body. What that leaves running goes on until the runner calls idle.
   * @param {() => Promise<unknown>} program
   */
  async function run(program) {
    /** @type {typeof running} */
    const mine = {};
    running = mine;
    unhandled.clear();
    try {
      mine.returned = { value: await program() };
      if (running === mine) host.send(stringify({ type: "returned" }));
    } catch (thrown) {
      if (running === mine) fail(thrown);
    }
  }

  /** @param {RunMessage | ReplyMessage} message */
  function receive(message) {
    for (const { path, digits } of message.bigInts ?? []) {
      const holder = path.slice(0, -1).reduce((outer, key) => outer[key], /** @type {any} */ (message));
      holder[path[path.length - 1]] = BigInt(digits);
    }
    if (message.type === "run") {
      if (message.prelude) {
        /** @type {Prelude} */
        const prelude = evaluate(`${message.prelude}\nprelude`);
        Reflect.deleteProperty(globalThis, "tools");
        Object.assign(globalThis, prelude({ call, note, format: formatValues }, message.data));
      }
      void run(() => evaluate(message.code)());
      return;
    }
    const waiter = waiting.get(message.id);
    waiting.delete(message.id);
    if (message.error) waiter?.reject(Object.assign(waiter.error, message.error));
    else waiter?.resolve(message.value ?? null);
  }

  /** @type {Bindings["note"]} */
  function note(name, text) {
    host.send(stringify({ type: "note", name, text }));
  }

  /** @param {unknown[]} values */
  const log = (...values) => host.print(formatValues(...values));
  /** @type {(holds: unknown, ...values: unknown[]) => unknown} */
  const assert = (holds, ...values) => holds || log("Assertion failed:", ...values);
  const methods = ["log", "info", "warn", "error", "debug", "trace", "dir", "table", "group"];

  Object.assign(globalThis, {
    console: Object.assign(globalThis.console ?? {}, { assert, groupEnd() {} }, Object.fromEntries(methods.map((name) => [name, log]))),
    tools: new Proxy({}, {
      // "then" and "toJSON" are probed by await and by JSON.stringify.
      get: (_target, name) => (typeof name === "symbol" || name === "then" || name === "toJSON" ? undefined : toolFunction(name)),
    }),
    /**
     * A persistent program hands over an eval inside its own scope. The next
     * one is evaluated there, and so sees its top-level declarations.
     * @param {typeof evaluate} inScope
     */
    __keepScope(inScope) {
      evaluate = inScope;
    },
  });

  return {
    run,
    receive,
    fail,
    /** Called when the program ends its own process, which can then run no other. */
    leave() {
      leaving = true;
      if (running) running.returned ??= { value: undefined };
    },
    awaitsHost: () => !running || waiting.size > 0,
    /** @type {(promise: unknown, reason: unknown) => unknown} */
    rejected: (promise, reason) => unhandled.set(promise, reason),
    /** @type {(promise: unknown) => unknown} */
    handled: (promise) => unhandled.delete(promise),
    /** Called when no timer, I/O or reply is left that could wake the program. */
    idle() {
      for (const reason of unhandled.values()) fail(reason);
      try {
        if (running?.returned) succeed(running.returned.value);
        else end({ failure: { kind: "exception", message: "the program awaits a promise that can never settle" } });
      } catch (thrown) {
        fail(thrown); // from a getter or toJSON of the value
      }
    },
  };
}
