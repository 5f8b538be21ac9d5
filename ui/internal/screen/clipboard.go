package screen

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

const clipboardTimeout = 3 * time.Second

// clipboard names the desktop's programs. The clipboard libraries search PATH
// in init, at every start, and cannot read images.
type clipboard struct{ write, readImage, readText string }

func desktopClipboard() clipboard {
	switch {
	case runtime.GOOS == "darwin":
		return clipboard{"pbcopy", "pngpaste -", "pbpaste"}
	case os.Getenv("WAYLAND_DISPLAY") != "":
		return clipboard{"wl-copy", "wl-paste --type image/png", "wl-paste --no-newline --type text"}
	case os.Getenv("DISPLAY") != "":
		return clipboard{"xclip -selection clipboard", "xclip -selection clipboard -out -target image/png", "xclip -selection clipboard -out"}
	case os.Getenv("TMUX") != "":
		return clipboard{write: "tmux load-buffer -w -", readText: "tmux save-buffer -"}
	}
	return clipboard{}
}

func command(ctx context.Context, line string) *exec.Cmd {
	words := strings.Split(line, " ")
	return exec.CommandContext(ctx, words[0], words[1:]...)
}

// Copy gives text to the terminal's clipboard, which works over SSH, and to the desktop's.
func (s *Screen) Copy(plain string) {
	s.Do(tea.SetClipboard(plain))
	s.Say("Copied " + text.Count(strings.Count(plain, "\n")+1, "line"))
	s.Go(func(ctx context.Context) func() {
		ctx, cancel := context.WithTimeout(ctx, clipboardTimeout)
		defer cancel()
		write := command(ctx, desktopClipboard().write)
		write.Stdin = strings.NewReader(plain)
		_ = write.Run() // the terminal has been given it too
		return nil
	})
}

// ReadClipboard returns the bytes of the image on the desktop's clipboard, or else of its text.
func ReadClipboard(ctx context.Context) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, clipboardTimeout)
	defer cancel()
	board := desktopClipboard()
	for _, line := range []string{board.readImage, board.readText} {
		if data, err := command(ctx, line).Output(); err == nil && len(data) > 0 {
			return data, nil
		}
	}
	return nil, errors.New("the clipboard is empty or out of reach (it needs wl-paste, xclip or pngpaste); paste with the terminal's own key, or attach an image as @path")
}
