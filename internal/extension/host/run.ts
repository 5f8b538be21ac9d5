// Whether the session's agent is in a run, as pi-dsh tells it.
let run: AbortController | undefined;

export function trackRun(state: "started" | "aborted" | "ended"): void {
	if (state === "aborted") run?.abort();
	else run = state === "started" ? new AbortController() : undefined;
}

/** The signal of the run under way, if there is one. */
export const runSignal = () => run?.signal;
