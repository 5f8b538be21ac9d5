package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/llm/images"
)

const (
	// maxInputBytes limits piped input and each text file: several times the largest context window.
	maxInputBytes = 32 << 20
	// quietStdin is how long an open pipe may say nothing before the user hears what is awaited.
	quietStdin = time.Second
)

// ReadPiped reads stdin to its end. It does not give up on a slow writer, whose
// input would be lost, but says on stderr what it is waiting for.
func ReadPiped(ctx context.Context, stdin io.Reader, stderr io.Writer) ([]byte, error) {
	var data []byte
	done := make(chan error, 1)
	// A read of stdin cannot be interrupted. After a signal, the process's exit ends it.
	go func() {
		var err error
		data, err = io.ReadAll(io.LimitReader(stdin, maxInputBytes+1))
		done <- err
	}()
	for quiet := time.After(quietStdin); ; {
		select {
		case err := <-done:
			if err != nil {
				return nil, fmt.Errorf("cannot read stdin: %w", err)
			}
			return data, nil
		case <-quiet:
			fmt.Fprintln(stderr, "pi-dsh: waiting for the input on stdin to end; if there is none, add </dev/null")
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Prompts returns the messages to send. The first starts with piped input and the @files.
func (l *Line) Prompts(piped []byte) ([]api.Prompt, error) {
	var first attachments
	if err := first.add("", piped); err != nil {
		return nil, api.UsageError{Err: fmt.Errorf("the input on stdin %w", err)}
	}
	for _, name := range l.Files {
		path := config.ResolvePath(name, l.Options.Workspace)
		data, err := readAtMost(path, max(maxInputBytes, images.MaxBytes)+1)
		if err != nil {
			return nil, api.UsageError{Err: fmt.Errorf("@%s: %w", name, err)}
		}
		if err := first.add(path, data); err != nil {
			return nil, api.UsageError{Err: fmt.Errorf("@%s %w", name, err)}
		}
	}
	var prompts []api.Prompt
	messages := l.Messages
	if len(first.texts) > 0 {
		var typed string
		if len(messages) > 0 {
			typed, messages = messages[0], messages[1:]
			first.texts = append(first.texts, typed)
		}
		prompts = append(prompts, api.Prompt{Content: append(llm.Text(strings.Join(first.texts, "\n\n")), first.images...), Typed: typed, Attached: true})
	}
	for _, message := range messages {
		prompts = append(prompts, api.Prompt{Content: llm.Text(message)})
	}
	return prompts, nil
}

func readAtMost(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

type attachments struct {
	texts  []string
	images llm.Content
}

// add takes a file or, without a path, piped input. Its errors complete a sentence.
func (a *attachments) add(path string, data []byte) error {
	if images.Type(data) != "" {
		image, err := images.Prepare(data)
		if err != nil {
			return fmt.Errorf("cannot be attached: %w", err)
		}
		a.texts = append(a.texts, fmt.Sprintf("<file name=%q>%s</file>", path, image.Describe()))
		a.images = append(a.images, image.Block)
		return nil
	}
	if len(data) > maxInputBytes {
		return fmt.Errorf("is over %d MiB; save it in a file and ask the agent to search that", maxInputBytes>>20)
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil || bytes.IndexByte(data, 0) >= 0 {
		return errors.New("is neither text nor a PNG, JPEG, GIF or WebP image")
	}
	content := strings.TrimRight(string(data), " \t\r\n")
	if path != "" {
		content = fmt.Sprintf("<file name=%q>\n%s\n</file>", path, content)
	}
	if content != "" {
		a.texts = append(a.texts, content)
	}
	return nil
}
