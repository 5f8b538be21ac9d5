package acp_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"image"
	"image/png"
	"os"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/leaf/jsonrpc"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestTheHostsCommandsWorkFromAnEditor(t *testing.T) {
	inBothVersions(t, func(t *testing.T, version int) {
		w := harness.New(t, model.Replies(model.Call("write", args{"path": "made", "content": "new text\n"}), model.Say("done"), model.Say("afresh")))
		e := open(w, version, "--model", model.Route)
		e.say("make it")
		e.say("/diff")
		harness.Contains(t, e.heard("agent_message"), "+new text")
		e.say("/undo")
		if w.Exists("made") {
			t.Error("/undo left the file")
		}

		end := e.begin("/model")
		e.choose(e.question().Get(`options.#(name%"scripted/other*").optionId`).Str)
		e.equal(end(), "end_turn")
		harness.Contains(t, e.heard("agent_message"), "Model: scripted/other")
		e.await("config_option_update", `"currentValue":"scripted/other"`)
		harness.Contains(t, e.begin("/hotkeys")(), "error: ", "terminal interface")

		e.say("/new")
		harness.Contains(t, e.heard(""), "moved on to session")
		e.say("hello")
		e.equal(w.Model.Last().Model, model.OtherModelID)
		harness.Lacks(t, w.Model.Last().Text(), "make it", "/model")
	})
}

func TestAnEditorGetsTheVerdict(t *testing.T) {
	inBothVersions(t, func(t *testing.T, version int) {
		w := harness.New(t, func(r *model.Request) model.Reply {
			switch {
			case r.Contains("ship it") && !r.Contains("chat"):
				return model.Say("abcdef").Stall()
			case r.Contains("chat"):
				return model.Say("all is well")
			}
			return model.Say("")
		})
		e := open(w, version)
		harness.Contains(t, e.begin("say nothing")(), "error: ", "answer")

		end := e.begin("/goal ship it")
		e.awaitText("abcdef")
		e.cancel()
		e.equal(end(), "cancelled")
		harness.Contains(t, e.begin("chat")(), "error: ", "goal")
		e.mu.Lock()
		defer e.mu.Unlock()
		harness.Contains(t, strings.Join(e.frames, "\n"), `"reason":"goal_unmet"`)
	})
}

func TestItStopsWhenTheClientHasGone(t *testing.T) {
	t.Parallel()
	for name, closesStdout := range map[string]bool{"stdout closed": true, "stdin closed and stdout unread": false} {
		t.Run(name, func(t *testing.T) {
			inBothVersions(t, func(t *testing.T, version int) {
				// The model never stops, and each step says more than a pipe holds.
				w := harness.New(t, func(*model.Request) model.Reply {
					return model.Call("bash", args{"command": "true # " + strings.Repeat("x", 70_000)})
				})
				cmd := w.Command(harness.Binary(t), "acp")
				stdin, err := cmd.StdinPipe()
				w.Must(err)
				stdout, write, err := os.Pipe()
				w.Must(err)
				defer stdout.Close()
				cmd.Stdout = write
				agent := w.Launch(cmd)
				w.Must(write.Close())
				send := func(id int, method string, params args) {
					w.Must(json.NewEncoder(stdin).Encode(args{"jsonrpc": "2.0", "id": id, "method": method, "params": params}))
				}
				send(1, "initialize", args{"protocolVersion": version})
				send(2, "session/new", args{"cwd": w.Workspace})
				session := ""
				for lines := bufio.NewScanner(stdout); session == "" && lines.Scan(); {
					session = gjson.Get(lines.Text(), "result.sessionId").Str
				}
				send(3, "session/prompt", args{"sessionId": session, "prompt": []args{{"type": "text", "text": "work for ever"}}})
				harness.Eventually(t, "the first step", func() bool { return len(w.Model.Requests()) > 1 })

				if closesStdout {
					w.Must(stdout.Close())
					harness.Contains(t, agent.Wait().Stderr, "the client has gone")
				} else {
					w.Must(stdin.Close())
					if exit := agent.Wait(); exit.Code != 0 {
						t.Errorf("it exited %d: %s", exit.Code, exit.Stderr)
					}
				}
				harness.Contains(t, w.Read(w.Sessions()[0]), "work for ever")
			})
		})
	}
}

func TestAnImageReachesTheModelAndAnythingElseIsRefused(t *testing.T) {
	t.Parallel()
	w := harness.New(t, model.Replies(model.Say("a dot")))
	e := open(w, 1)
	prompt := func(data []byte) args {
		return args{"sessionId": e.session, "prompt": []args{{"type": "image", "mimeType": "image/png", "data": data}}}
	}
	e.refused(jsonrpc.CodeInvalidParams, "session/prompt", prompt([]byte("no picture")))
	var dot bytes.Buffer
	w.Must(png.Encode(&dot, image.NewGray(image.Rect(0, 0, 1, 1))))
	e.must("session/prompt", prompt(dot.Bytes()))
	if images := w.Model.Last().Images(); len(images) != 1 {
		t.Errorf("the model got %d images", len(images))
	}
}
