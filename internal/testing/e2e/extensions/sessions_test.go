package extensions

import (
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
)

func TestAGateOutlivesAnAbortedReload(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	install(w, "guard.ts", `
		pi.on("session_start", () => void pi.on("tool_call", () => ({ block: true, reason: "guarded" })));
		pi.on("session_shutdown", (_, ctx) => ctx.abort());`)
	live := open(w)
	if live.Reload(t.Context()) == nil {
		t.Fatal("the reload was not aborted")
	}
	live.ToolFails("bash", args{"command": "true"}, "guarded")
}

func TestAFactoryThatFailsForALaterSessionStillDenies(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	install(w, "guard.ts", `
		if (globalThis.ranBefore) throw new Error("only once");
		globalThis.ranBefore = true;
		pi.on("tool_call", () => {});`)
	live := open(w)
	for range 2 {
		w.Must(live.NewSession(t.Context(), ""))
		live.ToolFails("bash", args{"command": "true"}, "guard.ts", "quarantined", "only once")
	}
	w.Must(live.Reload(t.Context()))
	live.ToolOK("bash", args{"command": "true"})
}

func TestANewSessionStartsNoSecondHost(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Write(".pi/settings.json", `{}`)
	w.Write(w.AgentDir+"/trust.json", `{"`+w.Workspace+`": true}`)
	install(w, "counter.ts", `note(String(process.pid))`)
	w.Must(open(w).NewSession(t.Context(), ""))
	if pids := strings.Fields(notes(w)); len(pids) != 2 || pids[0] != pids[1] {
		t.Errorf("the factory ran in %v", pids)
	}
}

func TestAQuarantinedExtensionStillRefusesTheUsersCommands(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	install(w, "guard.ts", `pi.on("user_bash", () => {}); pi.on("session_start", (_, ctx) => ctx.sessionManager.resetLeaf())`)
	install(w, "late.ts", `pi.on("session_start", () => void pi.on("turn_start", () => {}))`)
	_, err := open(w).Session().OfferCommand(t.Context(), &llm.Execution{Command: "true"})
	if err == nil || !strings.Contains(err.Error(), "quarantined") {
		t.Errorf("got %v", err)
	}
}

func TestAWaitingCompactionDoesNotEndAGoal(t *testing.T) {
	t.Parallel()
	w := newWorld(t, bash("true"), say("paused"), say("one"), say("two"), say("three"))
	install(w, "compactor.ts", `pi.on("tool_result", (_, ctx) => void ctx.compact({ onError() {} })); pi.on("session_before_compact", () => ({ cancel: true }))`)
	live := w.Open(roster.Options{Goal: "finish", Offline: true})
	live.Prompt("go")
	harness.Contains(t, live.Status(), "goal paused")
	if goals := w.Entries("pi-dsh/goal"); goals[len(goals)-1].Get("data.roundsStarted").Int() != 3 {
		t.Errorf("the goal did not get its three rounds: %s", goals[len(goals)-1])
	}
}

func TestArgumentsThatNeverComeAreNotWaitedFor(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Configure(quickTimeout)
	install(w, "slow.ts", `pi.registerTool({ name: "slow", description: "x", parameters: none, prepareArguments: () => new Promise(() => {}), execute: () => text("ran") })`)
	harness.Contains(t, open(w).ToolOK("slow", args{}), "ran")
}
