// Sends one request with Pi's model library for each case on stdin. Its argument is the library's folder.
import { readFileSync } from "node:fs";

const { builtinModels, getBuiltinModel } = await import(`${process.argv[2]}/dist/providers/all.js`);
const { clampThinkingLevel } = await import(`${process.argv[2]}/dist/models.js`);
const { context, sessionId, cases } = JSON.parse(readFileSync(0, "utf8"));
const models = builtinModels();

for (const { provider, id, level, prefix, address } of cases) {
  const listed = getBuiltinModel(provider, id);
  if (!listed) throw new Error(`Pi does not list ${provider}/${id}; install the version that config/catalog/source.json names`);
  // pi-dsh never changes tools in mid-conversation. The features for that move Pi's tools among
  // its messages, which would hide any other difference there.
  const compat = { ...listed.compat, supportsAdditionalTools: false, supportsMidConvoToolChanges: false };
  const model = { ...listed, compat, baseUrl: (address ?? listed.baseUrl).replace(/^https:\/\//, prefix) };
  if (!model.baseUrl.startsWith(prefix) || model.baseUrl.includes("{location}")) throw new Error(`${provider}/${id} would not reach the recording server`);
  // Pi's agent clamps the level before it calls the library.
  const clamped = clampThinkingLevel(model, level);
  await models.completeSimple(model, context, { reasoning: clamped === "off" ? undefined : clamped, sessionId, maxRetries: 0 });
}
