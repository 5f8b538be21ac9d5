// Package demo sets the stage for showing pi-dsh to somebody who has no key: a
// faulty project in a scratch folder, and a scripted model that mends it. Only the
// model is pretend; the tools, the check and the audit's child are the real ones.
package demo

import (
	"embed"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

//go:embed project
var project embed.FS

// label ends the model's name, which is always on the screen.
const label = " (scripted)"

// Run calls show with the options that play the demo, and then removes all that it made.
// The model pauses for pace after every few characters.
func Run(pace time.Duration, show func(roster.Options) error) (err error) {
	scratch, err := os.MkdirTemp("", "pi-dsh-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	root, err := filepath.EvalSymlinks(scratch)
	if err != nil {
		return err
	}
	model, err := modeltest.Start(func(r *modeltest.Request) modeltest.Reply { return script(r).Paced(4, pace) },
		modeltest.Options{Unrecorded: true, Unchecked: true})
	if err != nil {
		return err
	}
	defer model.Close()

	opts := roster.Options{
		Workspace: filepath.Join(root, "project"), AgentDir: filepath.Join(root, "agent"),
		Goal: "Make the tests of stats.sh pass", Check: runTests,
		Model:   config.Selection{Model: modeltest.Route + label},
		Session: roster.SessionOptions{InMemory: true, Name: "Scripted demo"},
		Context: roster.ContextOptions{NoContextFiles: true, NoSkills: true, NoTemplates: true},
		Trust:   config.Untrusted, Offline: true, NoMCP: true, NoExtensions: true,
	}
	files, err := fs.Sub(project, "project")
	if err != nil {
		return err
	}
	describe := func(m *config.Model) { m.ID, m.Cost, m.Reasoning = m.ID+label, &config.Price{}, false }
	if err := errors.Join(os.CopyFS(opts.Workspace, files), model.WriteModels(opts.AgentDir, describe)); err != nil {
		return err
	}
	return show(opts)
}
