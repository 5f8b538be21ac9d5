package extensions

import (
	"testing"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestAReplyThatAHandlerMarksAsFailedIsNoAnswer(t *testing.T) {
	t.Parallel()
	w := newWorld(t, say("I will").Call("bash", args{"command": "touch ran"}), say("Done."))
	w.Write(".pi/settings.json", `{"retry": {"enabled": false}}`)
	install(w, "judge.ts", `pi.on("message_end", ({ message }) => {
		if (message.role === "assistant") return { message: { ...message, stopReason: "error", errorMessage: "it is garbled" } };
	});`)
	harness.Contains(t, w.Expect(1, "--approve", "-p", "go").Stderr, "it is garbled")
	if w.Exists("ran") {
		t.Error("the failed reply's call ran")
	}
}

func TestAToolThatEndsTheRunWithAnErrorFailsIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, call("submit", args{}))
	install(w, "submit.ts", `pi.registerTool({ name: "submit", label: "Submit", description: "Submit.", parameters: none,
		execute: async () => ({ ...text("the upload was refused"), isError: true, terminate: true }) });`)
	harness.Contains(t, w.Expect(1, "-p", "go").Stderr, "the upload was refused")

	w.Model.SetScript(modeltest.Replies(call("submit", args{})))
	const submit = `pi.registerTool({ name: "submit", label: "Submit", description: "Submit.", parameters: none,
		execute: async () => ({ ...text("sent"), terminate: true }) });`
	install(w, "submit.ts", submit+`pi.on("tool_result", (e) => { if (e.toolName === "submit") return { ...text("the report is invalid"), isError: true } });`)
	harness.Contains(t, w.Expect(1, "-p", "go").Stderr, "the report is invalid")

	childHears := func(reply modeltest.Reply) string {
		w.Model.SetScript(func(r *modeltest.Request) modeltest.Reply {
			switch {
			case r.Step() > 0:
				return say("I was told: " + r.Last().Text)
			case r.Contains("delegate it"):
				return call("subagent", args{"task": "report"})
			}
			return reply
		})
		return w.Expect(0, "-p", "delegate it").Stdout
	}
	harness.Contains(t, childHears(call("submit", args{})), "the report is invalid")
	install(w, "submit.ts", submit)
	harness.Contains(t, childHears(call("submit", args{}).Call("bash", args{"command": "echo the build broke; false"})), "the build broke")
	harness.Contains(t, childHears(call("submit", args{})), "[completed]\nsubmit: sent")
	install(w, "submit.ts", submit+`pi.on("tool_call", (e) => { if (e.input.draft) return { block: true, reason: "no drafts" } });`)
	harness.Contains(t, childHears(call("submit", args{}).Call("submit", args{"draft": true})), "no drafts")
}

func TestUnfinishedWorkIsStillOwedWhenAnExtensionGoesOn(t *testing.T) {
	t.Parallel()
	w := newWorld(t, modeltest.Fail(400, "bad request"), say("The notes are updated."), modeltest.Fail(400, "bad again"))
	install(w, "notes.ts", `let sent = false;
		pi.on("turn_start", () => { if (!sent) pi.sendUserMessage("Update the notes.", { deliverAs: "followUp" }); sent = true; });`)
	harness.Contains(t, w.Expect(1, "-p", "go").Stderr, "bad again")
	harness.Contains(t, w.Model.Last().Text(), "Update the notes.", "left undone")
}

func TestAVirtualFallbackModelIsTriedOnce(t *testing.T) {
	t.Parallel()
	spent := modeltest.Fail(402, "no credits")
	w := newWorld(t, spent, spent, say("It went round."))
	install(w, "router.ts", `pi.registerVirtualModel({ provider: "router", id: "auto", name: "Auto",
		route: (_, ctx) => ({ model: ctx.modelRegistry.find("`+modeltest.Provider(config.APIGoogle)+`", "`+modeltest.ModelID+`"), thinkingLevel: "off" }) });`)
	w.Configure(`{"fallbackModels": ["router/auto"]}`)
	harness.Contains(t, w.Expect(1, "-p", "go").Stderr, "going on with router/auto", "no credits")
}
