package app

import (
	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// newStreamer makes one agent's connection to the providers.
func (app *App) newStreamer(*config.Settings) llm.Streamer { return nil }
