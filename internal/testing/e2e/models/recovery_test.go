package models

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestAnErrorThatMayPassIsRetriedBriefly(t *testing.T) {
	t.Parallel()
	for name, failure := range map[string]modeltest.Reply{
		"OpenRouter": {Status: 400, Raw: `{"error":{"message":"Provider returned error","code":400,"metadata":{"provider_name":"Some"}}}`},
		"OpenCode":   modeltest.Fail(400, "Error from provider (Console): Upstream request failed"),
		"Groq":       {Status: 400, Raw: `{"error":{"message":"Failed to call a function.","type":"invalid_request_error","code":"tool_use_failed","failed_generation":"rows per day"}}`},
		"no advice":  {Status: 500, Header: http.Header{"X-Should-Retry": {"false"}}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, modeltest.Replies(failure, modeltest.Say("through")))
			harness.Contains(t, w.Expect(0, "-p", "go").Stdout, "through")
			w.Model.SetScript(modeltest.Always(failure))
			harness.Contains(t, w.Expect(1, "-p", "go").Stderr, "gave up after 4 attempts")
		})
	}
}

func TestAServerMayAskForARetryOfAnyStatus(t *testing.T) {
	t.Parallel()
	w := harness.New(t, modeltest.Replies(modeltest.Reply{Status: 404, Header: http.Header{"X-Should-Retry": {"true"}}}, modeltest.Say("through")))
	harness.Contains(t, w.Expect(0, "-p", "go").Stdout, "through")
}

func TestWaitsAreJittered(t *testing.T) {
	t.Parallel()
	w := harness.New(t, modeltest.Replies(append(slices.Repeat([]modeltest.Reply{modeltest.Fail(503, "down")}, 10), modeltest.Say("back"))...))
	w.Write(filepath.Join(w.AgentDir, "settings.json"), `{"retry":{"baseDelayMs":40,"maxAgentDelayMs":40}}`)
	var delays []int64
	for line := range strings.Lines(w.Expect(0, "--model", modeltest.Route, "--mode", "json", "-p", "go").Stdout) {
		if delay := gjson.Get(line, "delayMs"); delay.Exists() {
			delays = append(delays, delay.Int())
		}
	}
	if least, most := slices.Min(delays), slices.Max(delays); least < 30 || most > 40 || least == most {
		t.Errorf("the waits were %v ms", delays)
	}
}

func TestAnAddressThatNeverAnsweredFailsFast(t *testing.T) {
	t.Parallel()
	w := harness.New(t, modeltest.Replies(modeltest.Say("hello")))
	w.Expect(0, "-p", "go")
	w.Model.Close()
	harness.Contains(t, w.Expect(1, "-p", "go").Stderr, "no response from", "gave up after 4 attempts")
	harness.Contains(t, w.Expect(1, "-c", "-p", "go").Stderr, "gave up after 4 attempts")
}

func TestAWakeSitsOutTheLossOfAnAddressThatAnswered(t *testing.T) {
	t.Parallel()
	w := harness.New(t, modeltest.Replies(modeltest.Say("hello")))
	w.Expect(0, "-p", "go")
	w.Model.Close()
	live := w.Open(roster.Options{Session: roster.SessionOptions{Open: w.Sessions()[0]}})
	w.Must(live.Session().Inbox.Notify(agent.Notice{Content: "news", Urgent: true}))
	harness.Contains(t, fmt.Sprint(live.Settle().Err), "gave up after 16 attempts")
}

func writePNG(w *harness.World, name string, width int) {
	var data bytes.Buffer
	w.Must(png.Encode(&data, image.NewGray(image.Rect(0, 0, width, 4))))
	w.Write(name, data.String())
}

func TestOldImagesGiveWay(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		most    int
		refusal modeltest.Reply
	}{
		"too many":       {10, modeltest.Fail(400, "The request contains too many images: the model supports a maximum of 10 images.")},
		"far too many":   {1, modeltest.Fail(400, "At most 1 image(s) may be provided in one request.")},
		"too many bytes": {3, modeltest.Fail(413, "failed to parse request")},
		"unreadable":     {0, modeltest.Fail(400, "Could not process image")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, func(r *modeltest.Request) modeltest.Reply {
				switch {
				case len(r.Images()) > tt.most:
					return tt.refusal
				case r.Step() < 4:
					return modeltest.Call("read", map[string]string{"path": fmt.Sprint(8+r.Step(), ".png")})
				}
				return modeltest.Say("seen")
			})
			args := []string{"-p"}
			for i := range 12 {
				writePNG(w, fmt.Sprint(i, ".png"), i+1)
				if i < 8 {
					args = append(args, fmt.Sprint("@", i, ".png"))
				}
			}
			harness.Contains(t, w.Expect(0, append(args, "look at these")...).Stdout, "seen")
			last := w.Model.Last()
			harness.Contains(t, last.Text(), "look at these")
			if images := last.Images(); tt.most > 0 && images[len(images)-1].Data != base64.StdEncoding.EncodeToString([]byte(w.Read("11.png"))) {
				t.Error("the newest image gave way")
			}
			if moved := strings.Count(last.Text(), "an image was moved to"); moved+len(last.Images()) != 12 {
				t.Errorf("%d images moved and %d stayed, of 12", moved, len(last.Images()))
			}
			before := w.Model.Count()
			if w.Expect(0, "-c", "-p", "again"); w.Model.Count() != before+1 {
				t.Error("the resumed session was refused again")
			}
		})
	}
}

func TestAKnownImageLimitIsNeverPassed(t *testing.T) {
	t.Parallel()
	w := harness.New(t, func(r *modeltest.Request) modeltest.Reply {
		if n := len(r.Images()); n > 3 || n == 0 && r.Step() > 0 {
			t.Errorf("request %d has %d images", r.N, n)
		}
		if r.Step() < 8 {
			return modeltest.Call("read", map[string]string{"path": fmt.Sprint(r.Step(), ".png")})
		}
		return modeltest.Say("seen")
	}, func(m *config.Model) { m.InputLimits.Images.MaxPerRequest = 3 })
	for i := range 8 {
		writePNG(w, fmt.Sprint(i, ".png"), i+1)
	}
	harness.Contains(t, w.Expect(0, "-p", "look").Stderr, "moved to files")
}

func TestRefusedSignaturesGiveWay(t *testing.T) {
	t.Parallel()
	for api, refusal := range map[string]string{
		config.APIAnthropicMessages: "messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to a different conversation.",
		config.APIOpenAIResponses:   "The encrypted content for item rs_1 could not be verified.",
		config.APIGoogle:            "Corrupted thought signature.",
	} {
		t.Run(api, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, modeltest.Replies(shell("echo once >> trail").Think("A plan."), modeltest.Say("Done.").Think("Over.")))
			w.Expect(0, "--model", modeltest.RouteOf(api), "-p", "go")

			// Another server stands for another account, to which the signatures mean nothing.
			other := modeltest.New(t, func(r *modeltest.Request) modeltest.Reply {
				if first := r.Of(modeltest.Assistant)[0]; first.Signature != "" || strings.Contains(first.Raw, `"fc_`) {
					return modeltest.Fail(400, refusal)
				}
				return modeltest.Say("Still here.")
			})
			w.Must(other.WriteModels(w.AgentDir))
			harness.Contains(t, w.Expect(0, "-c", "-p", "again").Stdout, "Still here.")
			w.Expect(0, "-c", "-p", "and again")
			if other.Count() != 3 || len(other.Last().Of(modeltest.ToolResult)) != 1 {
				t.Errorf("%d requests, the last %s", other.Count(), other.Last().Body)
			}
			other.SetScript(modeltest.Always(modeltest.Fail(400, refusal)))
			harness.Contains(t, w.Expect(1, "-c", "-p", "once more").Stderr, refusal)
		})
	}
}
