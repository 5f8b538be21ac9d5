package acp_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/harness"
	"github.com/pi-dsh/pi-dsh/internal/jsonrpc"
	model "github.com/pi-dsh/pi-dsh/internal/modeltest"
)

func TestCancelReachesARunAfterTheSessionIsLoadedAgain(t *testing.T) {
	inBothVersions(t, func(t *testing.T, version int) {
		w := harness.New(t, model.Replies(model.Say("abcdef").Stall(), model.Say("fine"), model.Say("uvwxyz").Stall()))
		e := open(w, version)
		end := e.begin("first")
		e.await("agent_message_chunk", "def")
		e.reopen(e.session)
		e.refused(jsonrpc.CodeInvalidParams, "session/prompt", e.text(" "))
		e.refused(jsonrpc.CodeInvalidRequest, "session/set_config_option", e.option("model", "scripted/other"))
		e.cancel()
		e.equal(end(), "cancelled")
		e.say("second")

		end = e.begin("third")
		e.await("agent_message_chunk", "xyz")
		e.must("session/close", args{"sessionId": e.session})
		if version == 2 && len(e.idles()) != 3 {
			t.Error("close was answered before the run's end was reported")
		}
		e.equal(end(), "cancelled")
		harness.Contains(t, w.Read(w.Sessions()[0]), "uvwxyz")
	})
}

func TestReceiptsNameOnlyMessagesThatGotIn(t *testing.T) {
	t.Parallel()
	w := harness.New(t, model.Replies(model.Say("abcdef").Stall()))
	e := open(w, 2)
	keyed := e.text("first")
	keyed["idempotencyKey"] = "key"
	id := e.must("session/prompt", keyed).Get("messageId").Str
	e.equal(e.updates("user_message")[0].Get("messageId").Str, id)
	e.equal(w.Entries("message")[0].Get("id").Str, id)
	e.equal(e.must("session/prompt", keyed).Get("messageId").Str, id)

	e.await("agent_message_chunk", "def")
	queued := make(chan struct{})
	go func() {
		defer close(queued)
		e.refused(jsonrpc.CodeCancelled, "session/prompt", e.text("never seen"))
	}()
	harness.Eventually(t, "the second prompt to be sent", func() bool {
		e.mu.Lock()
		defer e.mu.Unlock()
		return strings.Count(fmt.Sprint(e.methods), "session/prompt") == 3
	})
	e.cancel()
	<-queued
	e.await("state_update", "cancelled")
	e.quit()
	harness.Lacks(t, w.Read(w.Sessions()[0]), "never seen")

	cold := connect(w, 2)
	cold.refused(jsonrpc.CodeInvalidParams, "session/resume", args{"sessionId": e.session, "cwd": w.Workspace, "replayFrom": args{"type": "_middle"}})
	cold.reopen(e.session)
	cold.equal(cold.must("session/prompt", keyed).Get("messageId").Str, id)
}

func TestPermissionIsAskedForTheSessionAndForItsChildren(t *testing.T) {
	inBothVersions(t, func(t *testing.T, version int) {
		w := harness.New(t, func(r *model.Request) model.Reply {
			prompts := r.Of(model.User)
			for i := len(prompts) - 1; i >= 0 && r.Last().Role == model.User; i-- {
				if _, name, found := strings.Cut(prompts[i].Text, "touch:"); found && r.Step() == 0 || found && i >= len(prompts)-1 {
					return model.Call("bash", args{"command": "touch " + strings.Fields(name)[0], "sandbox_permissions": "danger-full-access", "justification": "a test"})
				}
				if prompts[i].Text == "delegate" && i == len(prompts)-1 {
					return model.Call("subagent", args{"task": "touch:child", "label": "helper"})
				}
			}
			return model.Say("over")
		})
		e := open(w, version, "--sandbox", "read-only")
		for _, option := range []string{"allow", "reject"} {
			end := e.begin("touch:" + option)
			harness.Contains(t, e.question().Raw, "touch "+option, "a test", e.updates("tool_call")[len(e.updates("tool_call"))-1].Get("toolCallId").Str)
			e.choose(option)
			e.equal(end(), "end_turn")
		}
		if version == 2 {
			harness.Contains(t, e.heard("state_update"), "requires_action")
		}
		end := e.begin("touch:cancelled")
		e.question()
		e.cancel()
		e.equal(end(), "cancelled")

		end = e.begin("delegate")
		harness.Contains(t, e.question().Raw, e.session, "touch child")
		e.cancel()
		end()
		harness.Eventually(t, "the child's wait to be released", func() bool {
			for _, r := range w.Model.Requests() {
				if !r.Contains("touch:allow") && len(r.Results()) > 0 {
					return true
				}
			}
			return false
		})
		if !w.Exists("allow") || w.Exists("reject") || w.Exists("cancelled") || w.Exists("child") {
			t.Errorf("the wrong commands ran: %s", w.Sh("ls"))
		}
	})
}

func TestAnExtensionCanNeitherSpoilOutputNorHangTheSession(t *testing.T) {
	inBothVersions(t, func(t *testing.T, version int) {
		w := harness.New(t, model.Replies(model.Call("write", args{"path": "guarded", "content": "x"}), model.Say("fine")))
		w.Write("noisy.ts", `export default function (pi) {
  console.log("noise");
  setInterval(() => {}, 1000);
  pi.on("tool_call", (_event, ctx) => { process.stdout.write("more noise\n"); ctx.ui.notify("guard is stuck"); return new Promise(() => {}); });
  pi.registerCommand("greet", { handler: async (_args, ctx) => ctx.ui.notify("Hello " + await ctx.ui.input("Name?") + await ctx.ui.select("Mark?", ["?", "!"])) });
}`)
		e := open(w, version, "-e", w.Path("noisy.ts"))
		end := e.begin("write it")
		e.await("", "guard is stuck")
		e.cancel()
		e.equal(end(), "cancelled")
		if w.Exists("guarded") {
			t.Error("a stuck guard counted as approval")
		}
		end = e.begin("/greet")
		harness.Contains(t, e.question().Raw, "Name?")
		e.answers <- args{"action": "accept", "content": args{"answer": "you"}}
		e.question()
		e.choose("1")
		e.equal(end(), "end_turn")
		e.await("", "Hello you!")
		e.say("and now?")
	})
}
