package install

import (
	"bytes"
	"encoding/base64"
	"image/png"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
)

// soundModel answers the live check from what each request holds.
func soundModel(r *modeltest.Request) modeltest.Reply {
	word, last := regexp.MustCompile(`heron\d+`).FindString(r.Text()), r.Last()
	switch {
	case r.AsksForSummary():
		return modeltest.Summary("The code word is " + word)
	case len(last.Images) > 0:
		return modeltest.Say(coloursOf(last.Images[0]))
	case strings.HasPrefix(last.Text, "Read "):
		return modeltest.Call("read", map[string]string{"path": strings.Fields(last.Text)[1]}).Think("Reading.")
	}
	return modeltest.Say("It is " + word)
}

func coloursOf(sent modeltest.Image) (names string) {
	data, _ := base64.StdEncoding.DecodeString(sent.Data)
	picture, err := png.Decode(bytes.NewReader(data))
	if err != nil {
		return err.Error()
	}
	for _, x := range []int{0, picture.Bounds().Dx() - 1} {
		r, g, _, _ := picture.At(x, 0).RGBA()
		names += map[[2]bool]string{{true, false}: "Red ", {false, true}: "Green ", {false, false}: "Blue ", {true, true}: "Yellow "}[[2]bool{r > 0, g > 0}]
	}
	return names
}

func statusOf(report, subject string) string {
	return gjson.Get(report, `#(subject=="`+subject+`").status`).Str
}

func TestTheLiveCheckPassesASoundModelAndLeavesNothing(t *testing.T) {
	t.Parallel()
	for _, api := range modeltest.APIs() {
		t.Run(api, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, soundModel)
			models, scratch := filepath.Join(w.AgentDir, "models.json"), t.TempDir()
			w.Write(models, strings.ReplaceAll(w.Read(models), w.Model.URL, w.Model.HostURL("gateway")))
			w.Env = append(w.Env, "TMPDIR="+scratch)
			report := w.Expect(0, "doctor", "--live", "--json", "--model", modeltest.RouteOf(api)).Stdout
			for _, subject := range []string{"tool", "image", "compact", "resume"} {
				if statusOf(report, subject) != "ok" {
					t.Errorf("%s did not pass: %s", subject, report)
				}
			}
			harness.Contains(t, report, "6 requests", "read from the cache", "~/.pi/agent")
			harness.Lacks(t, report, w.Home)
			harness.Lacks(t, w.Model.Last().Text(), "only filler")
			if left, _ := os.ReadDir(scratch); len(left) > 0 || len(w.Sessions()) > 0 || w.Exists(checkpoint.Dir(w.StateDir)) {
				t.Errorf("it left %v and %v", left, w.Sessions())
			}
		})
	}
}

func TestTheLiveCheckNamesTheStageThatFails(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		subject, want string
		when          func(*modeltest.Request) bool
		reply         modeltest.Reply
	}{
		"a refused key": {"tool", "bad key", func(*modeltest.Request) bool { return true }, modeltest.Fail(401, "bad key "+modeltest.APIKey)},
		"an outage":     {"tool", "down", func(*modeltest.Request) bool { return true }, modeltest.Fail(503, "down")},
		"no call":       {"tool", `but was \"sesame\"`, func(*modeltest.Request) bool { return true }, modeltest.Say("sesame")},
		"commands":      {"tool", "stopped after 16 requests", func(*modeltest.Request) bool { return true }, modeltest.Call("bash", `{"command":"touch ~/ran"}`)},
		"blind":         {"image", "i see nothing", func(r *modeltest.Request) bool { return len(r.Last().Images) > 0 }, modeltest.Say("I see nothing")},
		"no summary":    {"compact", "not allowed", (*modeltest.Request).AsksForSummary, modeltest.Fail(400, "not allowed")},
		"forgetful":     {"resume", "no idea", func(r *modeltest.Request) bool { return r.Contains("code word again") }, modeltest.Say("No idea")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, func(r *modeltest.Request) modeltest.Reply {
				if tt.when(r) {
					return tt.reply
				}
				return soundModel(r)
			})
			w.Write(filepath.Join(w.AgentDir, "settings.json"), `{"retry":{"baseDelayMs":50}}`)
			exit := w.Expect(1, "doctor", "--live", "--json", "--model", modeltest.Route)
			harness.Contains(t, gjson.Get(exit.Stdout, `#(status=="problem")#.[subject,text]`).Raw, `["`+tt.subject+`"`, tt.want)
			harness.Lacks(t, exit.Stdout+exit.Stderr, modeltest.APIKey)
			if w.Exists(filepath.Join(w.Home, "ran")) {
				t.Error("the model's command was run")
			}
		})
	}
}

func TestTheLiveCheckShowsNoImageToATextModel(t *testing.T) {
	t.Parallel()
	w := harness.New(t, soundModel, func(m *config.Model) { m.Input = []string{"text"} })
	harness.Contains(t, w.Expect(0, "doctor", "--live").Stdout, "the model takes only text", "remembered")
}
