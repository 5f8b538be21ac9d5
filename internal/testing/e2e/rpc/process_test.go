package rpc_test

import (
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

type client struct {
	*harness.Process
	w     *harness.World
	stdin io.WriteCloser
	calls int
}

func connect(w *harness.World, flags ...string) *client { return connectTo(w, nil, flags...) }

func connectTo(w *harness.World, stdout io.Writer, flags ...string) *client {
	cmd := w.Command(harness.Binary(w.T), append([]string{"--mode", "rpc"}, flags...)...)
	stdin, err := cmd.StdinPipe()
	w.Must(err)
	cmd.Stdout = stdout
	return &client{Process: w.Launch(cmd), w: w, stdin: stdin}
}

func (c *client) send(line string) {
	_, err := io.WriteString(c.stdin, line+"\n")
	c.w.Must(err)
}

// await returns the first record that matches a gjson query.
func (c *client) await(query string) (record gjson.Result) {
	harness.Eventually(c.w.T, query, func() bool {
		output := c.Stdout()
		record = gjson.Get(output[:strings.LastIndex(output, "\n")+1], "..#("+query+")")
		return record.Exists()
	})
	return record
}

func (c *client) call(fields string) gjson.Result {
	c.calls++
	c.send(fmt.Sprintf(`{"id":"call%d",%s}`, c.calls, fields))
	return c.await(fmt.Sprintf(`id=="call%d"`, c.calls))
}

func TestPipedCommandsAreAnsweredInOrderAndBadLinesLoseNothing(t *testing.T) {
	t.Parallel()
	w := harness.New(t, answer)
	c := connect(w)
	c.send("\ufeff" + `{"id":1,"type":"set_session_name","name":"first"}` + "\r\n\r\n{oops\nnull\n[]\n" +
		`{"id":2,"type":"prompt","message":5}` + "\n" + `{"id":3,"type":"set_auto_retry"}` + "\n" +
		`{"id":4,"type":"prompt","message":"x","images":[{"data":"AAAA"}]}` + "\n" + `{"type":"extension_ui_response","id":"none"}`)
	_, err := io.WriteString(c.stdin, `{"id":5,"type":"get_state"}`)
	w.Must(err)
	w.Must(c.stdin.Close())
	exit := c.Wait()
	got := gjson.Get(exit.Stdout, `..#(type=="response")#.[id,command,success]`).Raw
	if want := `[[1,"set_session_name",true],["parse",false],["parse",false],["parse",false],[2,"prompt",false],[3,"set_auto_retry",false],[4,"prompt",false],[5,"get_state",true]]`; got != want || exit.Code != 0 {
		t.Errorf("exit %d with %s", exit.Code, exit.Stdout)
	}
	harness.Contains(t, exit.Stdout, `"sessionName":"first"`, `\"message\" cannot be a number`, `needs \"enabled\"`, "image 1 is not")
}

func TestBashStreamsAllOfAnOutputThatItTruncates(t *testing.T) {
	t.Parallel()
	c := connect(harness.New(t, answer))
	c.send(`{"id":"b","type":"bash","command":"yes é€ | head -100000"}`)
	result := c.await(`command=="bash"`).Get("data")
	var streamed strings.Builder
	for _, update := range gjson.Get(c.Stdout(), `..#(id=="b")#.delta`).Array() {
		streamed.WriteString(update.Str)
	}
	if want := strings.Repeat("é€\n", 100_000); streamed.String() != want || !result.Get("truncated").Bool() || c.w.Read(result.Get("fullOutputPath").Str) != want {
		t.Errorf("streamed %d bytes of %d; truncated is %s", streamed.Len(), len(want), result.Get("truncated"))
	}
}

func TestNoClientKeepsTheProcessAlive(t *testing.T) {
	t.Parallel()
	closeInput := func(c *client, _ *os.File) { c.w.Must(c.stdin.Close()) }
	const flood = `{"type":"bash","command":"head -c 9000000 /dev/zero | tr '\\0' x | tee full; sleep 100"}`
	for _, tt := range []struct {
		name, command string
		leave         func(c *client, stdout *os.File)
		code          int
	}{
		{"input ends in a run", `{"type":"prompt","message":"hold"}`, closeInput, 1},
		{"input ends in a dialog", `{"type":"prompt","message":"/dialogs"}`, closeInput, 0},
		{"input ends and nobody reads", flood, closeInput, 1},
		{"SIGTERM and nobody reads", flood, func(c *client, _ *os.File) { c.Signal(syscall.SIGTERM) }, 143},
		{"SIGHUP", `{"type":"prompt","message":"hold"}`, func(c *client, _ *os.File) { c.Signal(syscall.SIGHUP) }, 129},
		{"output is closed", flood, func(c *client, stdout *os.File) { c.w.Must(stdout.Close()) }, 1},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, answer)
			stdout, write, err := os.Pipe()
			w.Must(err)
			defer stdout.Close()
			var flags []string
			if strings.Contains(tt.command, "/dialogs") {
				piFolder(t)
				flags = []string{"-e", testdata(t, "extension.ts")}
			}
			c := connectTo(w, write, flags...)
			w.Must(write.Close())
			c.send(tt.command)
			var seen []byte
			for piece := make([]byte, 100); !strings.Contains(string(seen), "_execution_") && !strings.Contains(string(seen), `"select"`); {
				n, err := stdout.Read(piece)
				w.Must(err)
				seen = append(seen, piece[:n]...)
			}
			if tt.command == flood {
				harness.Eventually(t, "more output than a pipe holds", func() bool { return w.Exists("full") && len(w.Read("full")) > 1<<20 })
			}
			tt.leave(c, stdout)
			if exit := c.Wait(); exit.Code != tt.code {
				t.Errorf("exit %d, not %d: %s", exit.Code, tt.code, exit.Stderr)
			}
		})
	}
}

func TestAPickerIsASelectAndOtherCommandsPassIt(t *testing.T) {
	t.Parallel()
	c := connect(harness.New(t, answer))
	c.send(`{"id":"pick","type":"prompt","message":"/model"}`)
	dialog := c.await(`method=="select"`)
	harness.Contains(t, c.call(`"type":"get_state"`).Raw, `"id":"`+modeltest.ModelID+`"`)
	c.send(`{"type":"extension_ui_response","id":` + dialog.Get("id").Raw + `,"value":"scripted/other"}`)
	harness.Contains(t, c.await(`id=="pick"`).Raw, `"handled"`)
	harness.Contains(t, c.call(`"type":"get_state"`).Raw, `"id":"`+modeltest.OtherModelID+`"`)
}
