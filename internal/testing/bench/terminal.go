package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/charmbracelet/x/vt"
	"github.com/creack/pty"

	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

// readyForTyping runs from the start until a word, typed as soon as the editor is drawn, shows in it.
func (b *bench) readyForTyping(ctx context.Context, answersQueries bool) (sample, error) {
	const (
		cols, rows = 100, 30
		word       = "quartz"
	)
	if b.editor == "" {
		return sample{}, skipped("has no TUI")
	}
	ctx, cancel := context.WithTimeout(ctx, patience/8)
	defer cancel()
	cmd := b.command(ctx)
	began := time.Now()
	control, err := pty.StartWithSize(cmd, &pty.Winsize{Cols: cols, Rows: rows})
	if err != nil {
		return sample{}, err
	}
	screen, replies, drained := vt.NewEmulator(cols, rows), io.Discard, make(chan struct{})
	if answersQueries {
		replies = control
	}
	go func() {
		defer close(drained)
		_, _ = io.Copy(replies, screen) // it fails if the program has ended
		_, _ = io.Copy(io.Discard, screen)
	}()
	defer func() {
		cancel()
		_ = cmd.Wait() // it was killed
		_ = screen.InputPipe().(io.Closer).Close()
		<-drained
		_ = control.Close()
	}()
	await := func(part string) error {
		for buffer := make([]byte, 64<<10); !strings.Contains(screen.String(), part); {
			n, err := control.Read(buffer)
			if err != nil {
				return fmt.Errorf("never showed %q, but: %.300s", part, text.OneLine(screen.String()))
			}
			_, _ = screen.Write(buffer[:n]) // it takes any bytes
		}
		return nil
	}
	if err := await(b.editor); err != nil {
		return sample{}, err
	}
	if _, err := control.WriteString(word); err != nil {
		return sample{}, err
	}
	if err := await(word); err != nil {
		return sample{}, err
	}
	took := time.Since(began)
	var memory memoryWatch
	memory.start(cmd.Process.Pid)
	return sample{time: took, memory: memory.stop()}, nil
}
