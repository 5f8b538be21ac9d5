package wire

import (
	"encoding/base64"
	"encoding/json"
	"math"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestReasoningAndCallsAreStreamedAndReplayed(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		c := newChat(t, api, modeltest.Say("On it.").Think("Two steps.").Call("bash", `{"command": "a"}`).Call("bash", nil), modeltest.Say("Done."))
		reply := c.step()
		if got := outline(reply); got != `thinking:Two steps. text:On it. toolCall:bash{"command":"a"} toolCall:bash{}` || reply.StopReason != llm.StopToolUse || reply.ResponseID == "" {
			t.Errorf("reply = %s, %s", got, reply.StopReason)
		}
		if c.step().StopReason != llm.StopDone {
			t.Error("the second reply does not end the turn")
		}
		last := c.server.Last()
		if m := last.Messages[1]; m.Thinking != "Two steps." || m.Text != "On it." || len(last.Results()) != 2 || last.System != "Be brief." || !last.HasTool("bash") {
			t.Errorf("replayed as %s", last.Body)
		}
	})
}

func TestUsageIsPricedByTier(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		reply := modeltest.Say("x").WithUsage(modeltest.Usage{Input: 1000, CacheRead: 5000, Output: 300, Reasoning: 100})
		c := newChat(t, api, reply, reply)
		u := c.step().Usage
		if u.Input != 1000 || u.CacheRead != 5000 || u.Output != 300 || u.Reasoning != 100 || u.TotalTokens != 6300 || math.Abs(u.Cost.Total-0.006) > 1e-12 {
			t.Errorf("usage = %+v", u)
		}
		c.Model.Cost.Tiers = []config.PriceTier{{InputTokensAbove: 5999, Price: config.Price{Input: 4, Output: 20, CacheRead: 0.4}}}
		if got := c.step().Usage.Cost.Total; math.Abs(got-0.012) > 1e-12 {
			t.Errorf("cost above the tier = %v", got)
		}
	})
}

func TestContentDecidesOverTheFinishLabel(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		c := newChat(t, api, modeltest.Call("bash", nil).Ending(modeltest.FinishStop), modeltest.Say("no calls").Ending(modeltest.FinishToolUse),
			modeltest.Say("half").Ending(modeltest.FinishLength), modeltest.Say("half").Ending(modeltest.FinishFiltered))
		for _, want := range []llm.StopReason{llm.StopToolUse, llm.StopDone, llm.StopLength} {
			if got := c.step().StopReason; got != want {
				t.Errorf("stop reason = %s, want %s", got, want)
			}
		}
		c.failure(llm.Rejected, "ended the reply")
	})
}

func TestBadCallsNeverPoisonTheHistory(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		twins := modeltest.Reply{Calls: []modeltest.ToolCall{{ID: "call_0", Name: "bash", Arguments: "{}"}, {ID: "call_0", Name: "made up.name", Arguments: `{"half":"\ud83d"}`}}}
		c := newChat(t, api, modeltest.Call("bash", `{"command":"ec`).Call("bash", `[1]`), twins, twins, modeltest.Say("fine"))
		if got := outline(c.step()); got != `toolCall:bash{}{"command":"ec toolCall:bash{}[1]` {
			t.Errorf("reply = %s", got)
		}
		for range 3 {
			c.step()
		}
		if last := c.server.Last(); len(last.Of(modeltest.ToolResult)) != 6 || strings.Contains(string(last.Body), "ud83d") {
			t.Errorf("history = %s", last.Body)
		}
	})
}

func TestEmptyMessagesAreLeftOut(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		c := newChat(t, api, modeltest.Call("bash", nil), modeltest.Say(" \n").Think("only thoughts"), modeltest.Say("fine"))
		c.System, c.Tools[0].Parameters = "", json.RawMessage(`{"anyOf":[{"required":["a"]}]}`)
		c.step()
		c.Messages[2].Content, c.Messages[2].IsError = llm.Text("\r\n"), true
		c.step()
		c.say("  ")
		c.step()
		if last := c.server.Last(); len(last.Messages) != 3 || last.Last().Text != "[no output]" {
			t.Errorf("history = %s", last.Body)
		}
	})
}

func TestImages(t *testing.T) {
	page := base64.StdEncoding.EncodeToString([]byte("<html>not a picture</html>"))
	content := llm.Content{{Type: llm.BlockImage, MimeType: "image/jpeg", Data: pixel}, {Type: llm.BlockImage, MimeType: "image/png", Data: page}}
	eachAPI(t, func(t *testing.T, api string) {
		for _, tt := range []struct {
			change func(*chat)
			images int
			note   string
		}{
			{func(*chat) {}, 3, "not a PNG"},
			{func(c *chat) { c.Model.ID = "gemini-2.5-flash" }, 3, "not a PNG"},
			{func(c *chat) { c.Model.Input = []string{"text"} }, 0, "reads only text"},
			{func(c *chat) { c.client.opts.BlockImages = true }, 0, "block images"},
		} {
			c := newChat(t, api, modeltest.Call("bash", nil).Call("bash", nil), modeltest.Say("seen"))
			tt.change(c)
			c.Messages[0].Content = content
			c.step()
			c.Messages[2].Content, c.Messages[3].Content, c.Messages[3].IsError = content, content, true
			c.step()
			images := 0
			for _, m := range c.server.Last().Messages {
				images += len(m.Images)
			}
			if images != tt.images || !c.server.Last().Contains(tt.note) {
				t.Errorf("want %d images and %q in %s", tt.images, tt.note, c.server.Last().Body)
			}
		}
	})
}

func TestProviderChangesInMidTurn(t *testing.T) {
	eachAPI(t, func(t *testing.T, from string) {
		for _, to := range modeltest.APIs() {
			c := newChat(t, from, modeltest.Say("first").Think("private").Call("bash", nil), modeltest.Call("bash", nil).Think("second"), modeltest.Say("back"))
			home := c.Model
			c.step()
			c.Model = c.server.Model(to)
			c.Model.ID = modeltest.OtherModelID
			c.step()
			if last := c.server.Last(); strings.Contains(string(last.Body), "private") || last.Messages[1].Text != "first" || len(last.Results()) != 1 {
				t.Errorf("%s was sent %s", to, last.Body)
			}
			c.Model = home
			if c.step(); c.server.Last().Messages[1].Thinking != "private" {
				t.Errorf("after %s, the first model lost its reasoning", to)
			}
		}
	})
}

func TestRepeatedForeignCallIDsBecomeDistinct(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		c := newChat(t, api, modeltest.Say("ok"))
		c.Model.ID = "gemini-3-flash"
		for i, id := range []string{"call_0", "call_0", "functions.bash:0", "call_a|" + strings.Repeat("+/=", 150), ""} {
			c.Messages = append(c.Messages,
				&llm.Message{Role: llm.RoleAssistant, Provider: "elsewhere", Timestamp: int64(i), Content: llm.Content{{Type: llm.BlockToolCall, ID: id, Name: "bash"}}},
				&llm.Message{Role: llm.RoleToolResult, ToolCallID: id})
		}
		if c.step(); len(c.server.Last().Of(modeltest.ToolResult)) != 5 {
			t.Errorf("history = %s", c.server.Last().Body)
		}
		if api == googleAPI {
			c.sent("contents.1.parts.0.thoughtSignature", `"skip_thought_signature_validator"`)
		}
	})
}

func TestEachRequestExtendsTheLastEvenAfterARestart(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		c := newChat(t, api)
		c.server.SetScript(modeltest.Always(modeltest.Call("bash", `{"b": "<&>", "a": 1.0}`).Think("hm")))
		for i := range 12 {
			if c.step(); i%3 == 0 {
				c.say("also this")
			}
			if i == 7 {
				c.client = New(Options{})
			}
		}
		requests := c.server.Requests()
		for i := 1; i < len(requests); i++ {
			if err := requests[i].Extends(requests[i-1]); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestCacheFollowsReplacedMessagesAndForgetsDroppedOnes(t *testing.T) {
	t.Parallel()
	c := newChat(t, completionsAPI)
	c.server.SetScript(modeltest.Always(modeltest.Call("bash", nil)))
	for range 20 {
		c.step()
	}
	pruned := *c.Messages[2]
	pruned.Content, c.Messages[2] = llm.Text("pruned"), &pruned
	c.Tools[0].Description = "Changed."
	c.step()
	c.sent("messages.3.content", `"pruned"`, "tools.0.function.description", `"Changed."`)

	c.Messages = c.Messages[:1]
	var requests sync.WaitGroup
	for range 2 * keepFor {
		requests.Go(func() {
			if _, err := c.client.Stream(t.Context(), &c.Request, func(llm.Delta) {}); err != nil {
				t.Error(err)
			}
		})
	}
	requests.Wait()
	if n := len(c.client.cache.turns); n != 1 {
		t.Errorf("%d turns are cached for a conversation of one", n)
	}
}

// Whatever a model says, in whatever pieces, is the reply, and the deltas add up to it.
func TestAnyReplySurvivesStreaming(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		c := newChat(t, api)
		for seed := range 60 {
			text := func(n int) string { return rapid.String().Example(seed*10 + n) }
			reply := modeltest.Say("t"+text(0)).Think("r"+text(1)).Paced(seed%7, 0)
			want := "thinking:" + reply.Thinking + " text:" + reply.Text
			for i := range seed % 4 {
				reply = reply.Call("bash", map[string]string{"command": text(2 + i)})
				want += " toolCall:bash" + reply.Calls[i].Arguments
			}
			c.server.SetScript(modeltest.Always(reply))
			got, err := c.try()
			if err != nil || outline(got) != want {
				t.Fatalf("seed %d: got %q, %v; want %q", seed, outline(got), err, want)
			}
			streamed := make([]string, len(got.Content))
			for _, d := range c.deltas {
				_, phase, _ := strings.Cut(string(d.Type), "_")
				streamed[d.Index] += map[string]string{"start": "(", "end": ")"}[phase] + d.Text
			}
			for i, b := range got.Content {
				if want := "(" + b.Text + b.Thinking + string(b.Arguments) + ")"; streamed[i] != want {
					t.Fatalf("seed %d: block %d streamed as %q, want %q", seed, i, streamed[i], want)
				}
			}
		}
	})
}

func BenchmarkStep(b *testing.B) {
	for name, steps := range map[string]int{"200": 200, "2000": 2000} {
		b.Run(name, func(b *testing.B) {
			server, err := modeltest.Start(modeltest.Always(modeltest.Call("bash", `{"command":"true"}`)), modeltest.Options{Unparsed: true})
			if err != nil {
				b.Fatal(err)
			}
			defer server.Close()
			c := newChat(b, completionsAPI)
			c.Model = server.Model(completionsAPI)
			for range steps {
				c.step()
			}
			for b.Loop() {
				if _, err := c.try(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
