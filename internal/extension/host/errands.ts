// Follows what a command, tool or handler starts and does not await, so that
// pi-dsh gives no verdict before it is over. errands.go is the other end.
import { AsyncLocalStorage } from "node:async_hooks";
import { runSignal } from "./run.ts";
import { setup } from "./setup.ts";
import { callNow, tell } from "./wire.ts";

/** One call of a command or tool, or one event, with all that it starts. */
export interface Errand {
	id: number;
	/** Its code has yet to return, so somebody waits for it already. */
	open: boolean;
	/** Names it if it is the work that an unattended run was given. Its failure is then the run's. */
	task?: string;
	/** Its last report of an error, unless it has since set a model to work. */
	complaint?: string;
	/** The wait whose limit it has passed. It may be a service, so the verdict does not wait for it again. */
	outlasted?: Stage;
}

export interface Timer {
	delayMs: number;
	/** When it was set or, if it repeats, last fired. */
	since: number;
	repeats?: boolean;
	isOver(): boolean;
}

/** Something that an errand waits for. */
interface Step {
	errand: Errand;
	timer?: Timer;
	/** It has limits of its own. */
	patient?: boolean;
	/** The interval whose turn began it. */
	interval?: Timer;
	/** Whether it holds up this stage. Without it, it holds up both. */
	delays?(stage: Stage): boolean;
}

/** The exit comes after the handlers of session_shutdown, which stop an extension's services. Pi waits for the rest there. */
export type Stage = "verdict" | "exit";

/** A timer that is due later than this is taken for a schedule or a time limit. */
const TIMER_PATIENCE_MS = 1000;
const TASK_TIMER_PATIENCE_MS = 5000;
/** Half an hour by default, since an overdue handler may be waiting for an agent that we cannot see. */
const OVERDUE_FACTOR = 60;
const POLL_MS = 5;
/** How long what is not a task's work may take. */
export const briefLimitMs = () => setup.timeoutMs / 6;

const errands = new AsyncLocalStorage<Errand>();
export const inInterval = new AsyncLocalStorage<Timer>();
const steps = new Set<Step>();
const complaining = new Set<Errand>();
const { setTimeout: untrackedTimeout } = globalThis;
let lastId = 0;
let lastIdBeforePrompt = 0;
let agents = 0;
let nextSweepSize = 0;

export const currentErrand = () => errands.getStore();

export async function runErrand<T>(code: (errand: Errand) => T | Promise<T>): Promise<T> {
	const errand: Errand = { id: ++lastId, open: true };
	try {
		return await errands.run(errand, code, errand);
	} finally {
		errand.open = false;
	}
}

/** Notes a new prompt from the user. Earlier timers have had their wait, so those that remain are schedules. */
export function beginPrompt(): void {
	if (agents === 0) lastIdBeforePrompt = lastId;
}

/** Makes the running errand the work that the user asked for. */
export function takeAsTask(name: string): void {
	const errand = currentErrand();
	if (!errand || !callNow<boolean>("isUnattended")) return;
	errand.task = name;
	complain(errand.complaint);
}

/** Notes an error that the errand may yet make up for. Without a text, it has. */
export function complain(text: string | undefined, errand = currentErrand()): void {
	if (!errand) return;
	errand.complaint = text;
	if (errand.task && text !== undefined) complaining.add(errand);
	else complaining.delete(errand);
}

/** Fails the verdict. */
export const lose = (reason: string) => callNow("lose", reason);

/** Counts a step of the running errand until the returned function is called. */
export function beginStep({ errand = currentErrand(), ...traits }: Partial<Step> = {}): () => void {
	if (!errand) return () => {};
	const step = { errand, interval: inInterval.getStore(), ...traits };
	steps.add(step);
	return () => void steps.delete(step);
}

export const asStep = <T>(work: Promise<T>, patient = false): Promise<T> => work.finally(beginStep({ patient }));

export function noteTimer(timer: Timer): void {
	if (steps.size >= nextSweepSize) forgetOldTimers();
	beginStep({ timer, delays: (stage) => stage === "verdict" });
}

function forgetOldTimers(): void {
	for (const step of steps) if (step.timer?.isOver()) steps.delete(step);
	nextSweepSize = 2 * steps.size; // so that many timers cost linear time
}

/** Counts an agent as promised work, whoever started it, until the returned function is called. */
export function beginAgent(): () => void {
	if (agents++ === 0) callNow("agentsRun", true);
	return () => void (--agents === 0 && callNow("agentsRun", false));
}

/** Counts a handler that has passed its time limit as an agent, so the session goes on but the verdict waits. */
export function awaitOverdue(work: unknown, name: string): void {
	if (!callNow<boolean>("awaitsErrands")) return;
	const limitMs = setup.timeoutMs * OVERDUE_FACTOR;
	const { promise: over, resolve } = Promise.withResolvers();
	const limit = untrackedTimeout(() => resolve(lose(`${name} did not finish within ${limitMs / 1000} s`)), limitMs);
	Promise.resolve(work).then(resolve, resolve);
	void over.then(beginAgent()).then(() => clearTimeout(limit));
}

function holdsUp({ errand, timer, delays }: Step, stage: Stage): boolean {
	if (errand.outlasted === stage) return false;
	if (!errand.task && (errand.outlasted || (timer && errand.id <= lastIdBeforePrompt))) return false;
	return delays?.(stage) ?? true;
}

/**
 * An interval gets one turn after the other work, since it may be polling for the end of that.
 * A task's may be the work itself, and gets as long as its other timers. What its turns start earns it no more.
 */
function isWorthWaitingFor({ errand, timer }: Step, lastWorked: number, lastWorkedOnce: number): boolean {
	if (!timer) return true;
	if (timer.repeats && timer.since > lastWorkedOnce) return !!errand.task && timer.since + timer.delayMs <= lastWorkedOnce + TASK_TIMER_PATIENCE_MS;
	return timer.since + timer.delayMs <= lastWorked + (errand.task ? TASK_TIMER_PATIENCE_MS : TIMER_PATIENCE_MS);
}

/** Before the verdict, slow work cannot be told from a watcher that session_shutdown will stop. So a task fails only at the exit. */
function stopWaitingFor(errand: Errand, stage: Stage, limitMs: number): void {
	errand.outlasted = stage;
	if (stage === "exit") complain(`what it started did not finish within ${limitMs / 1000} s, and session_shutdown did not stop it`, errand);
	else if (errand.task) tell("notify", { text: `${errand.task} leaves running what it started ${limitMs / 1000} s ago`, level: "warning" });
}

/** Names the tasks that still poll, since the exit cuts them off. A single long timer is taken for a time limit. */
function giveUpOnPolls(left: Step[]): void {
	const polls = left.filter(({ errand, timer }) => errand.task && timer && (timer.repeats || timer.delayMs <= TASK_TIMER_PATIENCE_MS));
	for (const errand of new Set(polls.map((step) => step.errand))) {
		errand.outlasted = "verdict";
		tell("notify", { text: `${errand.task} leaves running a timer`, level: "warning" });
	}
}

const usesFiles = () => process.getActiveResourcesInfo().some((kind) => /^(FSReq|CloseReq)/.test(kind));

/**
 * Waits for what the errands from an id on have left running, and reports the tasks that have failed.
 * Before the verdict it returns early for an agent or a run, after whose end pi-dsh asks again.
 */
export async function finishErrands(stage: Stage, firstId: number, signal: AbortSignal): Promise<void> {
	const isDue = (errand: Errand) => errand.id >= firstId && !errand.open;
	let began = performance.now();
	let lastWorked = began;
	let lastWorkedOnce = began;
	await new Promise(setImmediate);
	while ((stage === "exit" || (agents === 0 && !runSignal())) && !signal.aborted) {
		forgetOldTimers();
		const now = performance.now();
		const left = [...steps].filter((step) => isDue(step.errand) && holdsUp(step, stage));
		if (stage === "verdict" && left.some(({ patient }) => patient)) began = now;
		if (left.some(({ timer }) => !timer)) lastWorked = now;
		if (left.some(({ timer, interval }) => !timer && (!interval || interval.isOver()))) lastWorkedOnce = now;
		const awaited = left.filter((step) => isWorthWaitingFor(step, lastWorked, lastWorkedOnce));
		for (const errand of new Set(awaited.map((step) => step.errand))) {
			const limitMs = errand.task ? setup.timeoutMs : briefLimitMs();
			if (now - began > limitMs) stopWaitingFor(errand, stage, limitMs);
		}
		if (awaited.length === 0 && (now >= lastWorked + TIMER_PATIENCE_MS || !usesFiles())) {
			giveUpOnPolls(left);
			// Pi runs extensions in its own process, so this is how one makes Pi fail.
			if (stage === "exit" && Number(process.exitCode)) lose(`an extension set the exit code to ${process.exitCode}`);
			return reportComplaints(isDue);
		}
		await new Promise((resolve) => untrackedTimeout(resolve, POLL_MS));
	}
}

/** Reports the tasks whose work an exit that cannot wait cuts off. */
export function abandonErrands(): void {
	for (const { errand, delays } of steps) {
		if (errand.task && !errand.open && (delays?.("exit") ?? true)) lose(`${errand.task}: what it started was interrupted`);
	}
}

function reportComplaints(isDue: (errand: Errand) => boolean): void {
	for (const errand of [...complaining].filter(isDue)) {
		complaining.delete(errand);
		lose(`${errand.task}: ${errand.complaint}`);
	}
}
