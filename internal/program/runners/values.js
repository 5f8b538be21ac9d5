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
      const unwritable = typeof inner === "bigint" || (typeof inner === "number" && !Number.isFinite(inner));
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
 * @param {Set<unknown>} [above] the objects that contain value
 * @returns {{path: string, what: string} | null}
 */
function findLoss(value, above = new Set()) {
  if (value === null || typeof value === "string" || typeof value === "boolean") return null;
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
    const loss = !isArray && inner === undefined ? null : findLoss(inner, above);
    if (loss) return { path: (isArray ? `[${key}]` : `.${key}`) + loss.path, what: loss.what };
  }
  above.delete(value);
  return null;
}
