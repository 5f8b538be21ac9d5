package host

import (
	"context"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/jobs"
)

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

func (h *Host) runShell(ctx context.Context, s *roster.Session, r api.RunShell) (api.Reply, error) {
	mask := secret.MaskPassing
	if r.Exclude {
		mask = secret.Mask // as its result will be
	}
	show := func(output string) {
		s.SearchForSecrets("", "")
		h.feed.publish(api.Event{Type: api.ShellOutput, Turn: r.Turn, Text: mask(output)})
	}
	how := jobs.Foreground{Progress: show}
	if r.Stream {
		// The decoder keeps a character whole across two writes.
		whole := transform.NewWriter(writerFunc(func(output []byte) (int, error) {
			if len(output) > 0 && h.feed.waitForRoom(ctx) == nil {
				show(string(output))
			}
			return len(output), nil
		}), unicode.UTF8.NewDecoder())
		defer whole.Close()
		how = jobs.Foreground{Copy: whole}
	}
	message, err := s.RunShell(ctx, r.Command, r.Exclude, how)
	return api.Reply{Message: message}, err
}
