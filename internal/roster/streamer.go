package roster

import (
	"os"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/llm/wire"
)

// newStreamer makes one agent's connection to the providers.
func (app *App) newStreamer(settings *config.Settings) llm.Streamer {
	return wire.New(wire.Options{
		Credentials:     app.Catalog.Credentials,
		IdleTimeout:     settings.HTTPIdleTimeout.Duration(),
		ThinkingBudgets: settings.ThinkingBudgets,
		LongCache:       os.Getenv("PI_CACHE_RETENTION") == "long",
		BlockImages:     settings.Images.BlockImages,
		UserAgent:       "pi-dsh/" + app.Options.Version,
	})
}
