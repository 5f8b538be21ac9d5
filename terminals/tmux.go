package terminals

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
)

// tmuxPatience bounds the wait for a tmux server that does not answer.
const tmuxPatience = 20 * time.Second

// tmuxLink is the backend of a durable terminal: a client, in control mode, of
// a tmux server that runs this one shell. Control mode passes on the shell's own
// output, where an ordinary client would get only tmux's drawing of it.
type tmuxLink struct {
	keyboard
	client   *proc.Process
	untie    func()
	commands *os.File
	replies  *os.File
	lines    *bufio.Reader
	early    []byte // output from before the state was reported
}

// paneState is what tmux knows of the shell's pane.
type paneState struct {
	pid, cols, rows, x, y, top, bottom int
	fullScreen, applicationKeys        bool
	title                              string
	captures                           [][]string // the replies before the state, in order
}

const (
	statePrefix = "pi-dsh-state "
	stateFormat = statePrefix + "#{pane_pid} #{pane_width} #{pane_height} #{cursor_x} #{cursor_y} #{scroll_region_upper} #{scroll_region_lower} #{alternate_on} #{keypad_cursor_flag} title=#{pane_title}"
	// keeper runs the shell and then holds the pane open, for 30 days, because tmux
	// drops the last output of a pane that closes. It puts the exit code in the
	// pane's title, which reaches a client after that output and stays for a later one.
	keeper = `"$@"; printf '\030\033]2;%s%d\007' "$0" $?; exec sleep 2592000`
)

// exitTitle starts the title that the keeper sets. No output holds it by chance.
func (r *record) exitTitle() string { return "exited-" + filepath.Base(r.Socket) + ":" }

// exitCodeIn returns the code in a title, if it is the keeper's.
func (r *record) exitCodeIn(title string) *int {
	if status, ok := strings.CutPrefix(title, r.exitTitle()); ok && r.Socket != "" {
		if code, err := strconv.Atoi(status); err == nil {
			return &code
		}
	}
	return nil
}

// newSocket names a socket in a folder that only this user can enter.
func newSocket() (string, error) {
	return filepath.Join(proc.SocketDir(), strings.ToLower(rand.Text())), proc.MakeSocketDir()
}

func startTmux(ctx context.Context, r *record, argv, env []string) (*tmuxLink, paneState, error) {
	// The shell gets back what tmux and sh change, and is not to find this server:
	// its own tmux commands are meant for another.
	restored := slices.DeleteFunc(slices.Clone(env), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return !slices.Contains([]string{"TMUX", "TERM", "PS0", "PS1"}, name)
	})
	argv = slices.Concat([]string{"sh", "-c", keeper, r.exitTitle(), "env", "-u", "TMUX", "-u", "TMUX_PANE"}, restored, argv)
	for i, arg := range argv {
		if rest, ok := strings.CutSuffix(arg, ";"); ok {
			argv[i] = rest + `\;`
		}
	}
	return connectTmux(ctx, r.Socket, r.Dir, env,
		append([]string{"new-session", "-s", r.Session, "-x", strconv.Itoa(r.Cols), "-y", strconv.Itoa(r.Rows), "--"}, argv...),
		[]string{"set", "-g", "status", "off"},
		[]string{"resize-window", "-x", strconv.Itoa(r.Cols), "-y", strconv.Itoa(r.Rows)},
	)
}

// reattachTmux captures all the text, the screen behind a full-screen program, and the screen.
func reattachTmux(ctx context.Context, r *record) (*tmuxLink, paneState, error) {
	if err := proc.CheckPrivate(filepath.Dir(r.Socket)); err != nil {
		return nil, paneState{}, err
	}
	link, state, err := connectTmux(ctx, r.Socket, "/", nil,
		[]string{"attach-session", "-t", r.Session},
		[]string{"capture-pane", "-p", "-J", "-S", "-"},
		[]string{"capture-pane", "-p", "-e", "-a", "-q"},
		[]string{"capture-pane", "-p", "-e"},
	)
	if err == nil {
		link.early, state.captures = nil, state.captures[len(state.captures)-3:]
	}
	return link, state, err
}

// connectTmux runs commands as one step, between which no output can slip.
func connectTmux(ctx context.Context, socket, dir string, env []string, commands ...[]string) (_ *tmuxLink, state paneState, err error) {
	program, err := exec.LookPath("tmux")
	if err != nil {
		return nil, state, errors.New("durable terminals need tmux 3.2 or newer; install it (apt install tmux, brew install tmux) or open one that is not durable")
	}
	args := []string{"-u", "-C", "-f", os.DevNull, "-S", socket}
	for _, command := range commands {
		args = append(append(args, command...), ";")
	}
	cmd := exec.Command(program, append(args, "display-message", "-p", stateFormat)...)
	cmd.Dir, cmd.Env = dir, env
	l := &tmuxLink{keyboard: newKeyboard()}
	if err := l.start(cmd); err != nil {
		return nil, state, fmt.Errorf("start tmux: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, tmuxPatience)
	defer cancel()
	stop := context.AfterFunc(ctx, l.disconnect)
	if state, err = l.readState(); !stop() {
		err = fmt.Errorf("no answer: %w", ctx.Err())
	}
	if err != nil {
		l.finish()
		return nil, state, fmt.Errorf("tmux: %w", err)
	}
	return l, state, nil
}

func (l *tmuxLink) start(cmd *exec.Cmd) error {
	stdin, commands, err := os.Pipe()
	if err != nil {
		return err
	}
	defer stdin.Close()
	replies, stdout, err := os.Pipe()
	if err != nil {
		return errors.Join(err, commands.Close())
	}
	defer stdout.Close()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, stdout
	l.commands, l.replies, l.lines = commands, replies, bufio.NewReaderSize(replies, 64<<10)
	// A client that outlived this program would never leave: tmux waits for it to take its
	// output, and meanwhile holds up the pane. The server is in a session of its own, and stays.
	if l.client, l.untie, err = proc.StartTied(cmd, 0); err != nil {
		l.disconnect()
	}
	return err
}

func (l *tmuxLink) readState() (s paneState, err error) {
	var guard string // ends the open reply; a captured line cannot guess it
	var reply []string
	for {
		line, err := l.lines.ReadString('\n')
		line = strings.TrimSuffix(line, "\n")
		switch {
		case err != nil || guard != "" && line == "%error "+guard:
			return s, errors.New(strings.Join(append(reply, "the connection ended"), "; "))
		case guard != "" && line == "%end "+guard:
			if len(reply) == 1 && strings.HasPrefix(reply[0], statePrefix) {
				_, err := fmt.Sscan(reply[0][len(statePrefix):], &s.pid, &s.cols, &s.rows, &s.x, &s.y, &s.top, &s.bottom, &s.fullScreen, &s.applicationKeys, &s.title)
				s.title = strings.TrimPrefix(s.title, "title=") // which keeps an empty one a word
				return s, err
			}
			s.captures, guard, reply = append(s.captures, reply), "", nil
		case guard != "" || !strings.HasPrefix(line, "%"):
			reply = append(reply, line)
		case strings.HasPrefix(line, "%begin "):
			guard, reply = line[len("%begin "):], nil
		default:
			l.early = append(l.early, paneOutput([]byte(line))...)
		}
	}
}

// repaint returns output that brings a fresh screen to the pane's state.
func (s paneState) repaint() string {
	out := paint(s.captures[2])
	if s.fullScreen {
		behind := s.captures[1]
		used := strings.Count(strings.TrimRight(strings.Join(behind, "\n"), "\n"), "\n") + 1
		out = paint(behind) + ansi.CursorPosition(1, used+1) + ansi.SetMode(ansi.ModeAltScreenSaveCursor) + out
	}
	if s.applicationKeys {
		out += ansi.SetMode(ansi.ModeCursorKeys)
	}
	return out + ansi.SetTopBottomMargins(s.top+1, s.bottom+1) + ansi.CursorPosition(s.x+1, s.y+1)
}

// paneOutput decodes an %output line in place; any other line gives nothing.
func paneOutput(line []byte) []byte {
	rest, ok := bytes.CutPrefix(line, []byte("%output "))
	if !ok {
		return nil
	}
	_, escaped, _ := bytes.Cut(rest, []byte(" "))
	data := escaped[:0]
	for i := 0; i < len(escaped); i++ {
		b := escaped[i]
		if b == '\\' && i+3 < len(escaped) {
			b = (escaped[i+1]&7)<<6 | (escaped[i+2]&7)<<3 | escaped[i+3]&7
			i += 3
		}
		data = append(data, b)
	}
	return data
}

func (l *tmuxLink) run(output func([]byte)) *int {
	defer l.finish()
	output(l.early)
	l.during(l.commands, func() {
		for {
			line, err := l.lines.ReadBytes('\n')
			if err != nil || bytes.HasPrefix(line, []byte("%exit")) {
				return
			}
			if data := paneOutput(line[:len(line)-1]); data != nil {
				output(data)
			}
		}
	})
	return nil // the exit code comes in the output
}

func (l *tmuxLink) command(line string) error { return l.keyboard.send([]byte(line + "\n")) }

func (l *tmuxLink) send(data []byte) error {
	if len(data) == 0 {
		return nil // an empty line would detach
	}
	var lines []string
	for chunk := range slices.Chunk(data, 256) {
		lines = append(lines, fmt.Sprintf("send-keys -H % x", chunk))
	}
	return l.command(strings.Join(lines, "\n"))
}

// answer does nothing, because tmux answers a program's queries itself.
func (l *tmuxLink) answer([]byte) {}

func (l *tmuxLink) resize(cols, rows int) error {
	return l.command(fmt.Sprintf("resize-window -x %d -y %d", cols, rows))
}

func (l *tmuxLink) forgetScreen() { _ = l.command("send-keys -R ; clear-history") } // it fails only if tmux hangs

func (l *tmuxLink) disconnect() { _, _ = l.commands.Close(), l.replies.Close() } // they may be closed already

func (l *tmuxLink) finish() {
	l.disconnect()
	l.client.Stop(time.Second)
	l.untie()
}

// killTmux ends the server at a socket, if there is one, and removes the socket.
func killTmux(socket string) {
	ctx, cancel := context.WithTimeout(context.Background(), tmuxPatience)
	defer cancel()
	if proc.CheckPrivate(filepath.Dir(socket)) == nil {
		_ = exec.CommandContext(ctx, "tmux", "-S", socket, "kill-server").Run() // it has usually gone already
		_ = os.Remove(socket)
	}
}
