// Package files tests the file tools through the real roster and the real binary.
package files

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"os"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

type args = map[string]any

func open(t *testing.T) (*harness.World, *harness.Live) {
	t.Helper()
	t.Parallel()
	w := harness.New(t, modeltest.Always(modeltest.Say("ok")))
	return w, w.Open(roster.Options{})
}

func equal(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got  %.400q\nwant %.400q", got, want)
	}
}

func TestReadPages(t *testing.T) {
	w, live := open(t)
	w.Write("short", "one\r\ntwo\nthree")
	w.Write("empty", "")
	equal(t, live.ToolOK("read", args{"path": "short"}), "one\r\ntwo\nthree")
	equal(t, live.ToolOK("read", args{"path": "@short", "offset": 2, "limit": 1}), "two\n\n[Lines 2-2 of 3. Go on with offset=3.]")
	equal(t, live.ToolOK("read", args{"path": w.Path("short"), "offset": 3, "limit": 1}), "three")
	equal(t, live.ToolOK("read", args{"path": "empty"}), "[The file is empty.]")
	live.ToolFails("read", args{"path": "short", "offset": 4}, "past the end", "3 lines")
	live.ToolFails("read", args{"path": "absent"}, "FS_NOT_FOUND")

	w.Write("many", strings.Repeat("x\n", 2001))
	equal(t, live.ToolOK("read", args{"path": "many", "limit": 5000}), strings.Repeat("x\n", 2000)+"\n[Lines 1-2000 of 2001. Go on with offset=2001.]")
	wide := strings.Repeat("é", 10_000) + "\n"
	w.Write("wide", strings.Repeat(wide, 3)+strings.Repeat("é", 100_000)+"\n\nend\n")
	equal(t, live.ToolOK("read", args{"path": "wide"}), wide+wide+"\n[Lines 1-2 of 6. Go on with offset=3.]")
	harness.Contains(t, live.ToolOK("read", args{"path": "wide", "offset": 4}), "[Line 4 of 6 is over 50 KiB", "offset=5")
	equal(t, live.ToolOK("read", args{"path": "wide", "offset": 5}), "\nend\n")
}

func TestModelGetsAFullPageWhole(t *testing.T) {
	w, live := open(t)
	line := strings.Repeat("x", 99) + "\n"
	w.Write("long", strings.Repeat(line, 1000))
	w.Model.SetScript(modeltest.Replies(modeltest.Call("read", args{"path": "long"}), modeltest.Say("ok")))
	live.Prompt("read it")
	equal(t, w.Model.Last().Last().Text, strings.Repeat(line, 512)+"\n[Lines 1-512 of 1000. Go on with offset=513.]")
}

func TestOddPaths(t *testing.T) {
	w, live := open(t)
	w.Write("@types/a", "scoped")
	w.Write("Shot 1.02\u202fPM’s cafe\u0301", "lookalike")
	equal(t, live.ToolOK("read", args{"path": "@types/a"}), "scoped")
	equal(t, live.ToolOK("read", args{"path": "Shot 1.02 PM's café"}), "lookalike")
	w.Sh("ln -s loop loop; ln -s gone/../round round")
	live.ToolFails("read", args{"path": "loop"}, "too many links")
	live.ToolFails("write", args{"path": "round", "content": ""}, "too many levels")
	live.ToolFails("write", args{"path": "folder/", "content": ""}, "names a folder")
}

func TestWhatIsNoTextFileNeitherHangsNorBloats(t *testing.T) {
	w, live := open(t)
	w.Sh("mkfifo pipe; mkdir folder; printf 'a\\0b' >binary; seq 20000 >huge")
	w.Must(os.Truncate(w.Path("huge"), 1<<40))
	for tool, pattern := range map[string]any{"read": nil, "grep": "a", "ls": nil, "find": "a"} {
		live.ToolFails(tool, args{"path": "pipe", "pattern": pattern}, "pipe")
	}
	live.ToolFails("write", args{"path": "pipe", "content": ""}, "pipe")
	live.ToolFails("edit", args{"path": "pipe", "oldText": "a", "newText": "b"}, "pipe")
	live.ToolFails("read", args{"path": os.DevNull}, "device")
	live.ToolFails("read", args{"path": "folder"}, "is a folder")
	harness.Contains(t, live.ToolOK("read", args{"path": "binary"}), "3 bytes of binary data")
	equal(t, live.ToolOK("grep", args{"pattern": "b"}), "No matches.\n\n[Binary files that may match (use grep -a in bash): binary, huge.]")

	equal(t, live.ToolOK("read", args{"path": "huge", "limit": 1}), "1\n\n[Lines 1-1. Go on with offset=2.]")
	live.ToolFails("edit", args{"path": "huge", "oldText": "19999", "newText": ""}, "too large to edit")
	live.ToolFails("write", args{"path": "huge", "content": "small"}, "delete it first")
}

func TestImagesAreToldByTheirBytes(t *testing.T) {
	w, live := open(t)
	var picture bytes.Buffer
	w.Must(png.Encode(&picture, image.NewGray(image.Rect(0, 0, 4000, 2))))
	w.Write("picture.txt", picture.String())
	w.Write("cut.png", picture.String()[:60])
	w.Write("shot.png", "<html>404</html>")
	w.Write("notes", "GIF89a is a format\n")
	w.Write("heavy.png", picture.String()+strings.Repeat(" ", 10<<20))
	live.ToolFails("read_image", args{"file_path": "heavy.png"}, "over 10 MiB")
	live.ToolFails("read_image", args{"file_path": "absent.png"}, "FS_NOT_FOUND")
	live.ToolFails("read_image", args{"file_path": "."}, "FS_NOT_FOUND")

	w.Model.SetScript(modeltest.Replies(
		modeltest.Call("read", args{"path": "shot.png"}).Call("read_image", args{"file_path": "shot.png"}).Call("read", args{"path": "cut.png"}).
			Call("read", args{"path": "notes"}).Call("read", args{"path": "picture.txt"}).Call("read_image", args{"file_path": "picture.txt"}),
		modeltest.Say("seen")))
	live.Prompt("look")
	request, attached := w.Model.Last(), 0
	for _, m := range request.Messages {
		attached += len(m.Images)
	}
	harness.Contains(t, request.Text(), "<html>404</html>", "not a PNG", "does not decode", "GIF89a is a format",
		fmt.Sprintf("picture.txt: image/png, 2000x1, shrunk from 4000x2, %d bytes", picture.Len()))
	if attached != 2 {
		t.Errorf("%d images reached the model, want 2", attached)
	}
}
