package rpc

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
)

const (
	maxLine = 128 << 20
	// maxWaiting is how many commands are read ahead, so that an answer to a dialog can pass them.
	maxWaiting = 10_000
)

// command is a line from the client. Its type says which fields apply.
type command struct {
	ID   json.RawMessage `json:"id"`
	Type string          `json:"type"`

	Message           string  `json:"message"`
	Images            []image `json:"images"`
	StreamingBehavior string  `json:"streamingBehavior"`

	Provider string `json:"provider"`
	ModelID  string `json:"modelId"`
	Level    string `json:"level"`
	Mode     string `json:"mode"`
	Enabled  *bool  `json:"enabled"`

	Command            string `json:"command"`
	ExcludeFromContext bool   `json:"excludeFromContext"`

	CustomInstructions string `json:"customInstructions"`
	ParentSession      string `json:"parentSession"`
	SessionPath        string `json:"sessionPath"`
	OutputPath         string `json:"outputPath"`
	EntryID            string `json:"entryId"`
	Since              string `json:"since"`
	Name               string `json:"name"`

	// The answer to a dialog.
	Value     *string `json:"value"`
	Confirmed bool    `json:"confirmed"`
	Cancelled bool    `json:"cancelled"`
}

type image struct {
	Data []byte `json:"data"`
}

// call is a command on its way to a response.
type call struct {
	command
	unreadable error
	// makeWay lets the next command start, by closing madeWay.
	makeWay   func()
	madeWay   chan struct{}
	responded sync.Once
}

type response struct {
	ID      json.RawMessage `json:"id,omitempty"`
	Type    string          `json:"type"`
	Command string          `json:"command"`
	Success bool            `json:"success"`
	Data    any             `json:"data,omitempty"`
	Error   string          `json:"error,omitempty"`
}

// refusal is an error in Pi's own words, which clients may match.
type refusal string

func (r refusal) Error() string { return secret.Mask(string(r)) }

func missing(field string) error { return fmt.Errorf("the command needs %q", field) }

var errLongLine = fmt.Errorf("the line is over %d MB", maxLine>>20)

// read passes commands on until the input ends. Answers to dialogs take effect at once.
func (s *server) read(ctx context.Context, input io.Reader, calls chan<- *call) {
	lines := bufio.NewReaderSize(input, 64<<10)
	for ended := false; !ended; {
		line, tooLong, err := readLine(lines)
		if ended = err != nil; ended && !errors.Is(err, io.EOF) {
			s.tell("warning: cannot read stdin: " + err.Error())
		}
		line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff")))
		if len(line) == 0 && !tooLong {
			continue
		}
		c := parse(line, tooLong)
		if c.Type == "extension_ui_response" {
			s.answerQuestion(ctx, c)
			continue
		}
		select {
		case calls <- c:
		case <-ctx.Done():
			return
		}
	}
}

// readLine reads past a line that is too long, without keeping it.
func readLine(from *bufio.Reader) (line []byte, tooLong bool, err error) {
	for {
		var piece []byte
		piece, err = from.ReadSlice('\n')
		if tooLong = tooLong || len(line)+len(piece) > maxLine; tooLong {
			line = nil
		} else {
			line = append(line, piece...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, tooLong, err
		}
	}
}

func parse(line []byte, tooLong bool) *call {
	c := &call{madeWay: make(chan struct{})}
	c.makeWay = sync.OnceFunc(func() { close(c.madeWay) })
	err := errLongLine
	if !tooLong {
		err = json.Unmarshal(line, &c.command)
	}
	wrong, isWrongType := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case err == nil && c.Type == "":
		c.Type, c.unreadable = "parse", refusal(`Failed to parse command: it has no "type"`)
	case err == nil:
	case c.Type == "":
		c.Type, c.unreadable = "parse", refusal("Failed to parse command: "+err.Error())
	case isWrongType:
		c.unreadable = fmt.Errorf("%q cannot be a %s", wrong.Field, wrong.Value)
	default:
		c.unreadable = err
	}
	return c
}
