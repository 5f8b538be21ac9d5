// Turns a program's values into log text and into JSON.

/**
 * Writes values as console.log would, but whole and as JSON.
 * @param {unknown[]} values
 * @returns {string}
 */
function formatValues(...values) {
  if (typeof values[0] === "string" && values.length > 1) {
    const template = String(values.shift());
    const filled = template.replace(/%[sdifoOj%]/g, (slot) => {
      if (slot === "%%") return "%";
      return values.length > 0 ? formatValue(values.shift()) : slot;
    });
    values.unshift(filled);
  }
  return values.map(formatValue).join(" ");
}

/**
 * @param {unknown} value
 * @returns {string}
 */
function formatValue(value) {
  if (typeof value === "function") return `[Function ${value.name}]`;
  if (typeof value !== "object" || value === null) return String(value);
  if (value instanceof Error || value instanceof RegExp) return String(value);
  if (value instanceof Promise) return "[Promise]";
  try {
    return JSON.stringify(value, (_key, inner) => {
      if (inner instanceof Map || inner instanceof Set) return [...inner];
      const unwritable = typeof inner === "number" && !Number.isFinite(inner);
      return unwritable || inner instanceof Error || inner instanceof Promise ? formatValue(inner) : inner;
    });
  } catch {
    return `[circular object with keys ${Object.keys(value).join(", ")}]`;
  }
}

/**
 * Says what JSON would lose of a value, and where; null if nothing.
 * A property that is undefined reads the same once dropped, so it passes.
 * @param {unknown} value
 * @param {boolean} [exact] also refuses an integer that has probably lost its last digits
 * @param {Set<unknown>} [above] the objects that contain value
 * @returns {{path: string, what: string, remedy?: string} | null}
 */
function findLoss(value, exact = false, above = new Set()) {
  if (value === null || typeof value === "string" || typeof value === "boolean" || typeof value === "bigint") return null;
  if (exact && typeof value === "number" && looksRounded(value)) {
    return { path: "", what: String(value), remedy: "which JavaScript may have rounded; give it as a BigInt, such as 123n" };
  }
  if (typeof value === "number") return Number.isFinite(value) ? null : { path: "", what: String(value) };
  if (typeof value !== "object") return { path: "", what: value === undefined ? "undefined" : `a ${typeof value}` };
  if (above.has(value)) return { path: "", what: "a cycle" };
  const isArray = Array.isArray(value);
  const prototype = Object.getPrototypeOf(value);
  if (!isArray && prototype !== null && Object.getPrototypeOf(prototype) !== null) {
    return { path: "", what: `an instance of ${value.constructor?.name}` };
  }
  above.add(value);
  for (const [key, inner] of isArray ? value.entries() : Object.entries(value)) {
    const loss = !isArray && inner === undefined ? null : findLoss(inner, exact, above);
    if (loss) return { ...loss, path: (isArray ? `[${key}]` : `.${key}`) + loss.path };
  }
  above.delete(value);
  return null;
}

/**
 * True of a 64-bit id that was written as a number, and false of a round one such as 1e18.
 * @param {number} value
 */
function looksRounded(value) {
  const size = Math.abs(value);
  return size > Number.MAX_SAFE_INTEGER && size <= 2 ** 64 && Number(value.toPrecision(12)) !== value;
}

/**
 * Extends JSON.stringify to write a BigInt as its digits, where it would throw.
 * @param {typeof JSON.stringify} stringify
 * @returns {(value: unknown, replacer?: any, space?: string | number) => string}
 */
function writingBigInts(stringify) {
  const mark = `bigint${String(Math.random()).slice(2)}:`;
  return (value, replacer, space) => {
    try {
      return stringify(value, replacer, space);
    } catch (error) {
      if (Array.isArray(replacer) || !/bigint/i.test(String(error))) throw error;
      /** @this {unknown} @param {string} key @param {unknown} inner */
      const marked = function (key, inner) {
        const given = typeof replacer === "function" ? replacer.call(this, key, inner) : inner;
        return typeof given === "bigint" ? mark + given : given;
      };
      return stringify(value, marked, space).replace(new RegExp(`"${mark}(-?\\d+)"`, "g"), "$1");
    }
  };
}
