// The globals of a workflow script.

/** @type {Prelude} */
const prelude = ({ call, note, format }, { meta, args, maxItems, maxCalls, capMessage }) => {
  /** Mistakes in the script itself, which no item may swallow as null. */
  const fatalCodes = ["INVALID_ARGUMENT", "AGENT_CAP", "ITEM_CAP"];
  let currentPhase = "";
  let asked = 0;
  let unanswered = 0;
  let capForeseen = false;

  /** Tells of the cap as soon as it is in sight, before the children are paid for. @param {number} more */
  function foresee(more) {
    if (capForeseen || asked + more <= maxCalls) return;
    capForeseen = true;
    note("cap", "");
  }

  /** @type {(code: string, message: string) => never} */
  const refuse = (code, message) => {
    throw Object.assign(new Error(message), { code });
  };

  /** @type {(hook: string, list: unknown) => any[]} */
  function checkList(hook, list) {
    if (!Array.isArray(list)) return refuse("INVALID_ARGUMENT", `${hook}() takes an array`);
    if (list.length > maxItems) {
      refuse("ITEM_CAP", `${hook}() got ${list.length} items and takes ${maxItems} at most (workflowMaxItemsPerCall)`);
    }
    return Array.from(list);
  }

  /** @type {(functions: unknown[], complaint: string) => void} */
  function checkFunctions(functions, complaint) {
    if (!functions.every((fn) => typeof fn === "function")) refuse("INVALID_ARGUMENT", complaint);
  }

  /** @param {() => unknown} work */
  async function orNull(work) {
    try {
      return (await work()) ?? null;
    } catch (error) {
      if (fatalCodes.includes(Object(error).code)) throw error;
      note("dropped", format(error));
      return null;
    }
  }

  return {
    meta,
    args,

    /** @type {(prompt: unknown, options?: unknown) => Promise<unknown>} */
    async agent(prompt, options = {}) {
      if (typeof options !== "object" || Array.isArray(options)) refuse("INVALID_ARGUMENT", "agent() takes its options as an object");
      const child = typeof prompt === "object" ? { ...prompt, ...options } : { ...options, prompt };
      if (unanswered >= maxCalls) refuse("AGENT_CAP", capMessage);
      foresee(1);
      asked++;
      note("queued", currentPhase);
      unanswered++;
      try {
        return await call("agent", { phase: currentPhase, child });
      } finally {
        unanswered--;
      }
    },

    /** @param {unknown} thunks */
    async parallel(thunks) {
      const list = checkList("parallel", thunks);
      checkFunctions(list, "parallel() takes functions, as in items.map((item) => () => agent(item))");
      return await Promise.all(list.map(orNull));
    },

    /** @type {(items: unknown, ...stages: Function[]) => Promise<unknown[]>} */
    async pipeline(items, ...stages) {
      const list = checkList("pipeline", items);
      checkFunctions(stages.length > 0 ? stages : [null], "pipeline() takes one or more functions after its items");
      foresee(list.length * stages.length);
      /** @type {(item: unknown, index: number) => Promise<unknown>} */
      const advance = async (item, index) => {
        let value = item;
        for (const stage of stages) value = await stage(value, item, index);
        return value;
      };
      return await Promise.all(list.map((item, index) => orNull(() => advance(item, index))));
    },

    /** @param {unknown} title */
    phase(title) {
      if (typeof title !== "string" || title.trim() === "") return refuse("INVALID_ARGUMENT", "phase() takes a title");
      note("phase", (currentPhase = title));
    },

    /** @param {unknown[]} values */
    log: (...values) => note("log", format(...values)),
  };
};
