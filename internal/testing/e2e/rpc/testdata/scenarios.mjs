// Drives a program with Pi's own RpcClient, and prints every record that it wrote.
// The arguments are Pi's folder, the program's script, a scenario and the program's flags.
import { once } from "node:events";
import { existsSync, writeFileSync } from "node:fs";

const [piDir, cliPath, scenario, ...args] = process.argv.slice(2);
const { RpcClient } = await import(`${piDir}/dist/modes/rpc/rpc-client.js`);
const client = new RpcClient({ cliPath, args });
const handleLine = client.handleLine.bind(client);
client.handleLine = (line) => {
	console.log(line);
	handleLine(line);
};

const note = (value) => console.log(JSON.stringify({ type: "note", value }));
const refused = (call) => call.then(() => note("accepted"), () => {});
const write = (record) => client.process.stdin.write(`${JSON.stringify(record)}\n`);
const next = (type) => new Promise((resolve) => client.onEvent((event) => event.type === type && resolve(event)));
const PICTURE = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

/** Starts a run that stays in a tool call until the file "go" exists. */
async function hold() {
	const held = next("tool_execution_start");
	await client.prompt("hold");
	await held;
}

async function release() {
	const idle = client.waitForIdle();
	writeFileSync("go", "");
	await idle;
}

async function queueTwoOfEach() {
	await hold();
	await client.steer("steer one");
	await client.prompt("steer two", undefined, "steer");
	await client.followUp("follow one");
	await client.prompt("follow two", undefined, "followUp");
}

const scenarios = {
	async conversation() {
		await client.getState();
		await client.promptAndWait("tool");
		await client.promptAndWait("a line\u2028more", [{ type: "image", data: PICTURE, mimeType: "image/png" }]);
		await client.promptAndWait("/greet world");
		note((await client.getMessages()).length === (await client.getState()).messageCount);
		await client.getLastAssistantText();
		await client.getSessionStats();
		await client.getCommands();
		await client.setSessionName(" named ");
		await refused(client.setSessionName(" "));
		await client.getState();
		note(existsSync((await client.exportHtml("out.html")).path));
		await client.send({ type: "dance" });
	},
	async settings() {
		await client.getAvailableModels();
		await client.setModel("scripted", "other");
		await refused(client.setModel("scripted", "oth"));
		await client.getAvailableThinkingLevels();
		await client.setThinkingLevel("high");
		await client.cycleThinkingLevel();
		await client.cycleModel();
		await client.setSteeringMode("all");
		await client.setFollowUpMode("all");
		await client.setAutoCompaction(false);
		await client.setThinkingLevel("medium"); // a new session of Pi's goes back to this, and one of ours keeps the level
		await client.newSession();
		const { steeringMode, followUpMode, autoCompactionEnabled } = await client.getState();
		note([steeringMode, followUpMode, autoCompactionEnabled]);
	},
	async queues() {
		await queueTwoOfEach();
		await refused(client.prompt("no behaviour"));
		await client.getState();
		await release();
	},
	async queuesAtOnce() {
		await client.setSteeringMode("all");
		await client.setFollowUpMode("all");
		await queueTwoOfEach();
		await release();
	},
	async queuesWhileIdle() {
		await client.followUp("later");
		await client.steer("sooner");
		await client.getState();
		await client.promptAndWait("first");
	},
	async abort() {
		await client.abort();
		const speaking = new Promise((resolve) => client.onEvent((event) => event.assistantMessageEvent?.delta && resolve()));
		await client.prompt("stall");
		await speaking;
		await client.steer("steer");
		await client.followUp("follow");
		await client.clearQueue();
		await client.abort();
		await client.getState();
		await client.promptAndWait("again");
	},
	async failures() {
		await client.promptAndWait("refuse");
		await client.setAutoRetry(false);
		await client.promptAndWait("overload");
	},
	async retry() {
		await client.setAutoRetry(false);
		await client.setAutoRetry(true);
		await client.abortRetry();
		const waiting = next("auto_retry_start");
		await client.prompt("overload");
		await waiting;
		const idle = client.waitForIdle();
		await client.abortRetry();
		await idle;
	},
	async bash() {
		await client.bash("printf 'é\\n'; exit 3");
		await client.send({ type: "bash", command: "echo hidden", excludeFromContext: true });
		const started = next("bash_execution_update");
		const running = client.bash("echo started; sleep 100");
		await started;
		await Promise.all([running, client.abortBash()]);
		await client.getMessages();
		await client.promptAndWait("what ran");
	},
	async sessions() {
		await client.promptAndWait("one");
		const { leafId } = await client.getEntries();
		await client.promptAndWait("two");
		await client.getEntries(leafId);
		await refused(client.getEntries("missing"));
		const { sessionFile, sessionId } = await client.getState();
		const messages = await client.getForkMessages();
		await client.fork(messages[1].entryId);
		await client.getMessages();
		await client.clone();
		await client.getTree();
		await client.newSession(sessionFile);
		await client.getMessages();
		await client.switchSession(sessionFile);
		note((await client.getState()).sessionId === sessionId);
		await client.getLastAssistantText();
	},
	async compaction() {
		for (const word of ["one", "two", "three"]) await client.promptAndWait(`long ${word}`);
		await client.compact("be brief");
		await client.promptAndWait("after");
	},
	async extension() {
		let answers = {};
		client.onEvent(({ type, id, method }) => type === "extension_ui_request" && answers[method] && write({ type: "extension_ui_response", id, ...answers[method] }));
		await client.prompt("/late");
		answers = { select: { value: "b" }, confirm: { confirmed: true }, input: { value: "" }, editor: { value: "three" } };
		await client.prompt("/dialogs");
		answers = { select: { cancelled: true }, confirm: { confirmed: false }, input: { cancelled: true }, editor: { cancelled: true } };
		await client.prompt("/dialogs");
		await client.prompt("/show");
		await client.prompt("/throw");
		await client.prompt("swallow");
		await client.steer("swallow");
		await refused(client.steer("/show"));
		await client.bash("mine");
		await client.promptAndWait("one");
		const [{ entryId }] = await client.getForkMessages();
		await client.prompt(`/label ${entryId}`);
		await client.getTree();
		await client.fork(entryId);
		await client.newSession();
		await client.getCommands();
		const exited = once(client.process, "close");
		await client.prompt("/bye");
		note(await exited);
	},
};

await client.start();
await scenarios[scenario]();
if (client.process.exitCode === null) {
	const exited = once(client.process, "close");
	client.process.kill("SIGTERM");
	note(await exited);
}
