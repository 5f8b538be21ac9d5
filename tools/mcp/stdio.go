package mcp

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

const (
	// A server has exitGrace to end once its input closes, and killGrace after SIGTERM.
	exitGrace = 200 * time.Millisecond
	killGrace = time.Second

	keptOutputBytes = 4 << 10
	// A flood is read at floodBytes a floodPause, so that it costs the server and not us.
	floodBytes = 256 << 10
	floodPause = 100 * time.Millisecond
)

// stdioWire is a server that runs as a child process.
type stdioWire struct {
	process       *proc.Process
	stdin, stdout *os.File
	messages      *io.PipeReader
	output        *output
	sifting       sync.WaitGroup
	once          sync.Once
	unwatch       func()
}

func (s *server) spawn(env map[string]string) (wire, error) {
	workspace := s.client.opts.Workspace
	cmd := exec.Command(s.program(workspace))
	for _, arg := range s.Args {
		if !s.Literal && strings.HasPrefix(arg, "~/") {
			arg = config.ResolvePath(arg, workspace)
		}
		cmd.Args = append(cmd.Args, arg)
	}
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = s.dir(workspace), &s.output, exitGrace
	if _, err := os.Stat(cmd.Dir); err != nil {
		return nil, fmt.Errorf("its cwd cannot be used: %w", err)
	}
	cmd.Env = cmd.Environ()
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}

	theirInput, stdin, inErr := os.Pipe()
	stdout, theirOutput, outErr := os.Pipe()
	defer theirInput.Close()
	defer theirOutput.Close()
	w := &stdioWire{stdin: stdin, stdout: stdout, output: &s.output}
	err := errors.Join(inErr, outErr)
	if cmd.Stdin, cmd.Stdout = theirInput, theirOutput; err == nil {
		w.process, w.unwatch, err = proc.StartTied(cmd, killGrace) // a busy server does not notice that its input has closed
	}
	if err != nil {
		_, _ = stdin.Close(), stdout.Close()
		if strings.Contains(s.Command, " ") {
			err = fmt.Errorf(`%w; "command" is one program, and its arguments go in "args"`, err)
		}
		return nil, err
	}
	var sifted *io.PipeWriter
	w.messages, sifted = io.Pipe()
	w.sifting.Go(func() { sifted.CloseWithError(w.sift(sifted, s.noisy)) })
	return w, nil
}

// sift passes on the lines that are messages. Many servers also print banners and logs there.
func (w *stdioWire) sift(messages io.Writer, noisy func()) error {
	lines := bufio.NewScanner(w.stdout)
	lines.Buffer(nil, maxMessageBytes)
	for lines.Scan() {
		line := bytes.TrimSpace(lines.Bytes())
		if isMessage(line) {
			if _, err := messages.Write(append(line, '\n')); err != nil {
				return err
			}
			continue
		}
		if _, _ = w.output.Write(append(line, '\n')); len(line) > 0 {
			noisy()
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("it sent a message of more than %d MiB", maxMessageBytes>>20)
	}
	return lines.Err()
}

func isMessage(line []byte) bool {
	if !bytes.HasPrefix(line, []byte("{")) {
		return false
	}
	_, err := jsonrpc.DecodeMessage(line)
	return err == nil
}

func (w *stdioWire) transport() sdk.Transport {
	return &sdk.IOTransport{Reader: w.messages, Writer: w.stdin, MaxLineLength: 2 * maxMessageBytes}
}

func (w *stdioWire) explain(err error) error {
	if _, answered := errors.AsType[*jsonrpc.Error](err); answered && !errors.Is(err, io.EOF) {
		return err
	}
	select {
	case <-w.process.Done():
	case <-time.After(killGrace):
		return err
	}
	if exit := w.process.Wait(); exit != nil {
		err = fmt.Errorf("it ended with %w", exit)
	} else if errors.Is(err, io.EOF) {
		err = errors.New("it ended")
	}
	if last := text.OneLine(w.output.String()); last != "" {
		err = fmt.Errorf("%w; its last output: %s", err, text.Tail(last, 300))
	}
	return err
}

func (w *stdioWire) cut() {
	w.once.Do(func() {
		_ = w.stdin.Close()
		select {
		case <-w.process.Done():
		case <-time.After(exitGrace):
		}
		w.process.Stop(killGrace)
		w.unwatch()
		_, _ = w.stdout.Close(), w.messages.Close()
		w.sifting.Wait()
	})
}

// output keeps the end of what a server prints besides messages.
type output struct {
	mu       sync.Mutex
	tail     []byte
	unpaused int
	secrets  *strings.Replacer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	o.tail = append(o.tail, p[max(0, len(p)-keptOutputBytes):]...)
	o.tail = o.tail[max(0, len(o.tail)-keptOutputBytes):]
	o.unpaused += len(p)
	flooded := o.unpaused > floodBytes
	if flooded {
		o.unpaused = 0
	}
	o.mu.Unlock()
	if flooded {
		time.Sleep(floodPause)
	}
	return len(p), nil
}

func (o *output) hide(secrets *strings.Replacer) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.tail, o.secrets = nil, secrets
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.tail) == 0 {
		return ""
	}
	// Masked here, since a key is not recognised once a caller has cut off its name.
	return secret.MaskPassing(o.secrets.Replace(strings.ToValidUTF8(string(o.tail), "")))
}
