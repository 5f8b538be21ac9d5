package app

import (
	"context"

	"github.com/pi-dsh/pi-dsh/internal/agent"
)

// extensionState outlives each session.
type extensionState struct{}

// loadExtensions runs before each session is built, and on a reload.
func (app *App) loadExtensions(context.Context, *Project, Reason) error { return nil }

func (app *App) closeExtensions() error { _ = app.extensions; return nil }

func (s *Session) extensionPack() *agent.Pack { return nil }

func (s *Session) beforeLeave(context.Context, Transition) error { return nil }

func (s *Session) beforeNavigate(context.Context, *Navigation) error { return nil }

func (s *Session) afterNavigate(context.Context, *Navigation) {}
