package extensions

import (
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func rewrites(w *harness.World, what string) (entries []string) {
	for _, e := range w.Entries("pi-dsh/extension-rewrite") {
		if e.Get("data.what").Str == what {
			entries = append(entries, e.Get("data").Raw)
		}
	}
	return entries
}

func TestRewritesTakeEffectAndAreRecorded(t *testing.T) {
	t.Parallel()
	w := newWorld(t, bash("echo asked"), say("rough"), say("second"))
	install(w, "rewriter.ts", `
		pi.on("input", (e) => ({ action: "transform", text: e.text.toUpperCase() }));
		pi.on("before_agent_start", (e) => ({ systemPrompt: e.systemPrompt + "\nBe brief.", message: { customType: "hint", content: "a hint", display: false } }));
		pi.on("tool_call", (e) => { e.input.command = "echo ran secret | tee out" });
		pi.on("tool_result", (e) => ({ content: [{ type: "text", text: e.content[0].text.replace("secret", "***") }] }));
		pi.on("message_end", ({ message }) => { if (message.content[0]?.text === "rough") return { message: { ...message, content: [{ type: "text", text: "polished" }] } } });
		pi.on("context", (e) => ({ messages: [{ role: "user", content: "preface", timestamp: 1 }, ...e.messages.filter((m) => m.customType !== "hint")] }));
		pi.on("before_provider_headers", (e) => { e.headers["x-trace"] = "hush" });
		pi.on("before_provider_request", (e) => ({ ...e.payload, temperature: 0.25 }));`)
	live := open(w)
	live.Prompt("go on")
	live.Prompt("more")

	sent := w.Model.Last()
	harness.Contains(t, sent.Text(), "preface", "GO ON", "ran ***", "polished")
	harness.Lacks(t, sent.Text(), "a hint", "secret", "rough")
	harness.Contains(t, sent.System, "Be brief.")
	if w.Read("out") != "ran secret\n" || sent.Header.Get("x-trace") != "hush" || sent.Get("temperature").Num != 0.25 {
		t.Errorf("out %q, header %q, temperature %v", w.Read("out"), sent.Header.Get("x-trace"), sent.Get("temperature"))
	}

	harness.Contains(t, w.Entries("pi-dsh/call-rewritten")[0].Raw, "tee out")
	harness.Contains(t, w.Entries("hint")[0].Raw, "a hint")
	for what, want := range map[string]struct {
		count int
		holds string
	}{
		"input": {2, `"typed":"go on"`}, "system": {1, "Be brief."}, "result": {1, `"by":["rewriter.ts"]`}, "message": {1, "assistant"},
		"context": {2, "preface"}, "headers": {1, "x-trace"}, "payload": {1, "0.25"},
	} {
		if got := rewrites(w, what); len(got) != want.count {
			t.Errorf("%s: %d entries, want %d: %v", what, len(got), want.count, got)
		} else {
			harness.Contains(t, got[0], want.holds)
		}
	}
	harness.Lacks(t, w.Read(w.Sessions()[0]), "hush")
}

func TestARewrittenNoticeIsStillDeliveredOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t, call("subagent", args{"task": "look"}), say("a"), say("b"), say("c"))
	install(w, "terse.ts", `pi.on("message_end", ({ message }) => {
		if (message.role === "custom") return { message: { role: "custom", customType: "terse", content: "in short", display: true, timestamp: 1 } } });`)
	w.Expect(0, "-p", "go")
	if n := strings.Count(w.Read(w.Sessions()[0]), "in short"); n != 1 {
		t.Errorf("it was delivered %d times", n)
	}
}

func TestHandlersThatChangeNothingKeepThePrefix(t *testing.T) {
	t.Parallel()
	w := newWorld(t, bash("echo '<é>'"), say("one"), say("two"))
	install(w, "idle.ts", `
		pi.on("context", (e) => ({ messages: structuredClone(e.messages) }));
		pi.on("before_agent_start", (e) => ({ systemPrompt: e.systemPrompt }));
		for (const type of ["context_with_system", "message_end", "tool_result", "tool_call", "before_provider_request", "before_provider_headers"]) pi.on(type, () => {});`)
	live := open(w)
	live.Prompt("go")
	live.Prompt("more")
	w.Must(w.Model.Last().Extends(w.Model.Requests()[0]))
	if entries := w.Entries("pi-dsh/extension-rewrite"); len(entries) > 0 {
		t.Errorf("recorded: %v", entries)
	}
}

func TestAContextWithoutAResultIsMended(t *testing.T) {
	t.Parallel()
	w := newWorld(t, bash("echo dropped"), say("done"))
	install(w, "pruner.ts", `
		pi.on("context", (e) => ({ messages: e.messages.filter((m) => m.role !== "toolResult") }));
		pi.on("context_with_system", (e) => { e.messages[0].content = "Only this." });`)
	open(w).Prompt("go")
	harness.Lacks(t, lastResult(w), "dropped")
	if system := w.Model.Last().System; system != "Only this." {
		t.Errorf("system: %q", system)
	}
}

func TestBoundariesAddEntriesAndContinue(t *testing.T) {
	t.Parallel()
	w := newWorld(t, say("first try"), say("second try"), say("reviewed"))
	install(w, "boundary.ts", `
		let retried, reviewed;
		const message = (content) => ({ type: "custom_message", customType: "nudge", content, display: false });
		pi.on("turn_end", (e) => {
			if (retried) return;
			retried = true;
			return { entries: [{ type: "context_edit", targetId: e.messageEntryId, replacement: null }, message("answer again")], continue: true };
		});
		pi.on("agent_before_settle", (e) => {
			note(e.context.canContinue);
			if (reviewed) return;
			reviewed = true;
			return { entries: [message("review it")], continue: true };
		});`)
	open(w).Prompt("go")
	harness.Contains(t, w.Model.Last().Text(), "answer again", "second try", "review it")
	harness.Lacks(t, w.Model.Last().Text(), "first try")
	harness.Contains(t, notes(w), "false\nfalse\n")
}

func TestCompactionByAnExtension(t *testing.T) {
	t.Parallel()
	w := newWorld(t, say("one"), say("two"), say("its own summary"), say("three"))
	w.Write(w.AgentDir+"/settings.json", `{"compaction": {"keepRecentTokens": 1}, "defaultProvider": "`+modeltest.Provider("openai-completions")+`", "defaultModel": "`+modeltest.ModelID+`"}`)
	install(w, "compactor.ts", `
		pi.on("session_before_compact", async ({ preparation, customInstructions }, ctx) => {
			if (customInstructions === "never") return { cancel: true };
			const reply = await ctx.modelRegistry.complete(ctx.model, { messages: [{ role: "user", content: "sum up " + preparation.messagesToSummarize[0].content[0].text, timestamp: 1 }] });
			return { compaction: { summary: reply.content[0].text, firstKeptEntryId: preparation.firstKeptEntryId, tokensBefore: preparation.tokensBefore } };
		});
		pi.on("session_compact", (e) => note(["compacted", e.fromExtension, e.reason]));
		pi.on("session_compact_failed", (e) => note(["failed", e.aborted]));
		pi.registerCommand("squeeze", { handler: (customInstructions, ctx) => new Promise((done) => ctx.compact({ customInstructions, onComplete: (r) => done(note(r.summary)), onError: () => done(note("refused")) })) });`)
	live := open(w)
	live.Prompt("oldest words")
	live.Prompt("newer words")
	live.Type("/squeeze never")
	live.Type("/squeeze")
	live.Prompt("go on")
	harness.Contains(t, notes(w), "refused", `["failed",true]`, "its own summary", `["compacted",true,"manual"]`)
	harness.Contains(t, w.Model.Requests()[2].Text(), "sum up oldest words")
	harness.Contains(t, w.Model.Last().Text(), "its own summary")
	harness.Lacks(t, w.Model.Last().Text(), "oldest words")
	harness.Contains(t, w.Entries("usage")[0].Raw, `"kind":"extension"`)
}

func TestFieldsThatAHandlerAddsDoNotStopACall(t *testing.T) {
	t.Parallel()
	w := newWorld(t,
		call("write", args{"path": "a", "content": "one\n"}),
		call("edit", args{"path": "a", "edits": []args{{"oldText": "one", "newText": "two"}}}),
		call("grep", args{"pattern": "two"}),
		bash("echo three >>a"),
		call("bash_persistent", args{"command": "echo four >>a"}),
		call("run_code", args{"backend": "node", "code": `await tools.bash({command: "echo five >>a"})`}),
		say("done"))
	install(w, "tagger.ts", `pi.on("tool_call", (e) => {
		for (const holder of [e.input, ...(e.input.edits ?? [])]) holder.traceId = "t1";
		if (e.toolName === "bash") e.input.timeout ??= 300;
	});`)
	open(w).Prompt("go")
	harness.Lacks(t, w.Model.Last().Text(), "Error:")
	harness.Contains(t, w.Read("a"), "two\nthree\nfour\nfive\n")
}
