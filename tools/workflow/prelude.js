// The globals of a workflow script.

/** @type {Prelude} */
const prelude = ({ call, note, format }, { meta, args, maxItems, maxCalls, lookAhead, capMessage }) => {
  /** Mistakes in the script itself, which no item may swallow as null. */
  const fatalCodes = ["INVALID_ARGUMENT", "AGENT_CAP", "ITEM_CAP"];
  const refused = new Set();
  let currentPhase = "";
  let asked = 0;
  let unanswered = 0;
  let capForeseen = false;
  /** Lists that wait for an answer before they start more items. @type {((value?: unknown) => void)[]} */
  const heldBack = [];

  /** Tells of the cap as soon as it is in sight, before the children are paid for. @param {number} more */
  function foresee(more) {
    if (capForeseen || asked + more <= maxCalls) return;
    capForeseen = true;
    note("cap", "");
  }

  /** The script may catch a refusal, so the host hears of the first of each kind. @type {(error: any) => never} */
  const throwNoted = (error) => {
    if (fatalCodes.includes(error.code) && !refused.has(error.code)) note(error.code, error.message);
    refused.add(error.code);
    throw error;
  };

  /** @type {(code: string, message: string) => never} */
  const refuse = (code, message) => throwNoted(Object.assign(new Error(message), { code }));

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

  /**
   * Does work for every item. An item that waits for a child takes about 25 KB, so a long list
   * starts items only while few calls are unanswered. One that must pass the cap fails at once.
   * @type {(list: any[], work: (item: any, index: number) => unknown) => Promise<unknown[]>}
   */
  async function forEach(list, work) {
    const paced = list.length > lookAhead && unanswered + list.length <= maxCalls;
    const phaseOfList = currentPhase;
    const started = [];
    let failed = false;
    const noteFailure = () => (failed = true);
    for (let index = 0; index < list.length && !failed; index++) {
      while (paced && unanswered >= lookAhead) await new Promise((wake) => heldBack.push(wake));
      // An item that starts late still belongs to the phase in which its list began.
      const phaseNow = currentPhase;
      if (paced) currentPhase = phaseOfList;
      const result = orNull(() => work(list[index], index));
      if (paced) {
        if (currentPhase === phaseOfList) currentPhase = phaseNow;
        result.catch(noteFailure);
      }
      started.push(result);
    }
    return await Promise.all(started);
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
        return await call("agent", { phase: currentPhase, askedAt: Date.now(), child });
      } catch (error) {
        throwNoted(error);
      } finally {
        unanswered--;
        for (const wake of heldBack.splice(0)) wake();
      }
    },

    /** @param {unknown} thunks */
    async parallel(thunks) {
      const list = checkList("parallel", thunks);
      checkFunctions(list, "parallel() takes functions, as in items.map((item) => () => agent(item))");
      return await forEach(list, (thunk) => thunk());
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
      return await forEach(list, advance);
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
