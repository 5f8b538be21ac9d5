package doctor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/roster"
)

// Each stage asks for something random, which the model can know only if that stage works.

const (
	notesFile   = "notes.txt"
	pictureFile = "picture.png"
)

func (t *trial) path(name string) string { return filepath.Join(t.opts.Workspace, name) }

func (t *trial) allowOwnFiles(_ context.Context, call *agent.Call) error {
	var args struct {
		Path     string `json:"path"`
		FilePath string `json:"file_path"`
	}
	if err := llm.Unmarshal(call.Args, &args); err != nil {
		return err
	}
	path := args.Path + args.FilePath
	if !filepath.IsAbs(path) {
		path = t.path(path)
	}
	if (call.Name == "read" || call.Name == "read_image") && slices.Contains([]string{t.path(notesFile), t.path(pictureFile)}, filepath.Clean(path)) {
		return nil
	}
	return fmt.Errorf("in this check only read may be called, on %s or %s", notesFile, pictureFile)
}

func wrongAnswer(want, got string) error {
	return fmt.Errorf("the answer should have been %q, but was %q", want, text.Clip(text.OneLine(got), 200))
}

func (t *trial) callTool(ctx context.Context) (Status, string, error) {
	t.codeWord = fmt.Sprint("heron", 1000+rand.N(9000))
	// The filler gives the compaction something to shorten.
	notes := "The code word is " + t.codeWord + ".\n" + strings.Repeat("This line is only filler, and nothing in it needs to be remembered.\n", 100)
	if err := os.WriteFile(t.path(notesFile), []byte(notes), 0o600); err != nil {
		return Problem, "", err
	}
	answer, err := t.ask(ctx, "Read "+notesFile+" with the read tool, and reply with the code word in it and nothing else.")
	if err == nil && !strings.Contains(answer, t.codeWord) {
		err = wrongAnswer(t.codeWord, answer)
	}
	return OK, "it called a tool and used the result", errors.Join(err, os.Remove(t.path(notesFile)))
}

func (t *trial) seeImage(ctx context.Context) (Status, string, error) {
	if !slices.Contains(t.model.Input, "image") {
		return Note, "not tried: the model takes only text", nil
	}
	if t.app.Session().Project().Settings.Images.BlockImages {
		return Note, "not tried: images.blockImages is set", nil
	}
	const side = 128
	names := []string{"red", "green", "blue", "yellow"}
	colours := []color.RGBA{{R: 255, A: 255}, {G: 160, A: 255}, {B: 255, A: 255}, {R: 255, G: 255, A: 255}}
	order := rand.Perm(len(names))
	picture := image.NewRGBA(image.Rect(0, 0, 2*side, side))
	for half, colour := range order[:2] {
		draw.Draw(picture, image.Rect(half*side, 0, (half+1)*side, side), image.NewUniform(colours[colour]), image.Point{}, draw.Src)
	}
	var data bytes.Buffer
	if err := errors.Join(png.Encode(&data, picture), os.WriteFile(t.path(pictureFile), data.Bytes(), 0o600)); err != nil {
		return Problem, "", err
	}
	answer, err := t.ask(ctx, "Read "+pictureFile+" with the read tool, and reply with two plain colour words: its left half, then its right half.")
	left, right := names[order[0]], names[order[1]]
	if _, rest, _ := strings.Cut(answer, left); err == nil && !strings.Contains(rest, right) {
		err = wrongAnswer(left+" "+right, answer)
	}
	return OK, "it saw an image in a tool's result", err
}

func (t *trial) compact(ctx context.Context) (Status, string, error) {
	s := t.app.Session()
	defer t.watchRetries().Close()
	before, requests := s.Log().Usage(), t.requests
	done, err := s.Compact(ctx, "Keep the code word.")
	if err != nil {
		return Problem, "", err
	}
	outcome := fmt.Sprintf("about %d tokens became %d", done.TokensBefore, done.TokensAfter)
	switch cached := s.Log().Usage().CacheRead - before.CacheRead; {
	case t.requests > requests+1:
		return Note, fmt.Sprintf("%s, but only at attempt %d", outcome, t.requests-requests), nil
	case cached == 0:
		return Note, outcome + ", but the provider reported no cached tokens", nil
	default:
		return OK, fmt.Sprintf("%s; %d were read from the cache", outcome, cached), nil
	}
}

func (t *trial) resume(ctx context.Context) (Status, string, error) {
	t.opts.Session = roster.SessionOptions{Open: t.app.Session().Log().Path()}
	if err := t.close(); err != nil {
		return Problem, "", err
	}
	if err := t.open(ctx); err != nil {
		return Problem, "", err
	}
	answer, err := t.ask(ctx, "Without calling a tool, reply with the code word again.")
	if err == nil && !strings.Contains(answer, t.codeWord) {
		err = wrongAnswer(t.codeWord, answer)
	}
	return OK, "it went on from the saved session and remembered", err
}
