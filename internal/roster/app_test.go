package roster

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/sandbox"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func withModels(t *testing.T, models string) Options {
	t.Helper()
	opts := Options{Mode: ModePrint, Workspace: t.TempDir(), AgentDir: t.TempDir(), Model: config.Selection{Model: "own/m"}}
	must(t, os.WriteFile(filepath.Join(opts.AgentDir, "models.json"), []byte(models), 0o600))
	return opts
}

func TestAFailedOpenReleasesTheLogThatItWasGiven(t *testing.T) {
	opts := withModels(t, "{damaged")
	opts.Session.Log = session.New(session.Options{Cwd: opts.Workspace, Dir: t.TempDir()})
	must(t, opts.Session.Log.Persist())
	if _, err := Open(t.Context(), opts); err == nil {
		t.Fatal("it opened")
	}
	again, err := session.Open(opts.Session.Log.Path())
	must(t, err)
	must(t, again.Close())
}

func TestASessionThatCannotBeWrittenKeepsItsSandbox(t *testing.T) {
	opts := withModels(t, `{"providers": {"own": {"baseUrl": "http://own.invalid", "api": "openai-completions", "models": [{"id": "m"}]}}}`)
	app, err := Open(t.Context(), opts)
	must(t, err)
	defer func() { must(t, app.Close()) }()
	app.Session().Sandbox.SetMode(sandbox.ReadOnly)
	if app.replace(t.Context(), Transition{Reason: Resume}, func(*Session) (*session.Log, error) {
		log := session.New(session.Options{Cwd: opts.Workspace})
		return log, log.Close()
	}) == nil {
		t.Fatal("the failed write was not reported")
	}
	must(t, app.NewSession(t.Context(), ""))
	if mode := app.Session().Sandbox.Mode(); mode != sandbox.ReadOnly {
		t.Errorf("the sandbox widened to %s", mode)
	}
}
