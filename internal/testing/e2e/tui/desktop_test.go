package tui_test

import (
	"bytes"
	"image"
	"image/png"
	"os"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestCtrlVPastesTheDesktopsClipboard(t *testing.T) {
	const ctrlV = "\x16"
	w := world(t, modeltest.Say("seen"))
	w.Write("bin/wl-paste", `#!/bin/sh
case "$*" in *image/png*) exec cat "$HOME/image" ;; *) exec cat "$HOME/text" ;; esac`)
	w.Sh("chmod +x bin/wl-paste")
	w.Env = append(w.Env, "WAYLAND_DISPLAY=none", "PATH="+w.Path("bin")+":"+os.Getenv("PATH"))
	s := start(w)
	s.Type(ctrlV)
	s.Await("the clipboard is empty")
	w.Write(w.Home+"/text", "look \x1b[2Jhere")
	s.Type(ctrlV)
	s.Await("│ ❯ look here")
	var picture bytes.Buffer
	w.Must(png.Encode(&picture, image.NewGray(image.Rect(0, 0, 4, 4))))
	w.Write(w.Home+"/image", picture.String())
	s.Type(ctrlV)
	s.Await("[image from the clipboard]")
	say(s, "", "seen")
	if prompt := lastPrompt(w.Model.Last()); len(prompt.Images) != 1 {
		t.Errorf("the model got %d images with %q", len(prompt.Images), prompt.Text)
	}
}

func TestAQuestionNotifiesTheDesktopOnlyWithoutTheFocus(t *testing.T) {
	const focus, blur = "\x1b[I", "\x1b[O"
	asks := modeltest.Call("bash", args{"command": "true", "sandbox_permissions": "danger-full-access", "justification": "why not"})
	w := world(t, asks, modeltest.Say("first over"), asks)
	w.Env = append(w.Env, "TERM=foot")
	s := start(w, "--sandbox", "read-only")
	s.Type(focus, "one", enter)
	s.Await("why not", choosing)
	s.Type(escape)
	s.Await("first over", idle)
	harness.Lacks(t, s.Output(), "\x1b]777;", "\x1b]99;")
	s.Type(blur, "two", enter)
	harness.Eventually(t, "the notification", func() bool {
		return strings.Contains(s.Output(), "\x1b]777;notify;pi-dsh;Waiting for you: Allow danger-full-access")
	})
}
