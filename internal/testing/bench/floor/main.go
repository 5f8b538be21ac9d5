// Command floor is the least that an agent can do: it sends the conversation,
// runs the command in the reply, appends a line to a file in its home, and goes
// on until a reply has no command.
//
//	floor BASE_URL PROMPT
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
)

const keptOutput = 50 << 10

func main() {
	if err := converse(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "floor:", err)
		os.Exit(1)
	}
}

func converse(baseURL, prompt string) error {
	log, err := os.CreateTemp(os.Getenv("HOME"), "floor-*.jsonl")
	if err != nil {
		return err
	}
	defer log.Close()
	body := fmt.Appendf(nil, `{"model":"model","stream":true,"tools":[{"type":"function","function":{"name":"bash"}}],"messages":[{"role":"user","content":%s}`, quote(prompt))
	for {
		text, arguments, err := ask(baseURL, append(body, "]}"...))
		if err != nil {
			return err
		}
		if arguments == "" {
			if _, err := fmt.Fprintf(log, "%s\n", quote(text)); err != nil {
				return err
			}
			_, err := fmt.Println(text)
			return err
		}
		var call struct{ Command string }
		if err := json.Unmarshal([]byte(arguments), &call); err != nil {
			return err
		}
		var output tail
		cmd := exec.Command("bash", "-c", call.Command)
		cmd.Stdout, cmd.Stderr = &output, &output
		if err := cmd.Run(); err != nil {
			return err
		}
		step := fmt.Appendf(nil, `,{"role":"assistant","tool_calls":[{"id":"call","type":"function","function":{"name":"bash","arguments":%s}}]},{"role":"tool","tool_call_id":"call","content":%s}`,
			quote(arguments), quote(string(output)))
		body = append(body, step...)
		if _, err := log.Write(append(step, '\n')); err != nil {
			return err
		}
	}
}

func ask(baseURL string, body []byte) (text, arguments string, err error) {
	response, err := http.Post(baseURL+"/chat/completions", "application/json", bytes.NewReader(body))
	if err != nil {
		return "", "", err
	}
	defer response.Body.Close()
	stream, err := io.ReadAll(response.Body)
	for line := range bytes.Lines(stream) {
		var chunk struct {
			Choices []struct {
				Delta struct {
					Content string
					Calls   []struct{ Function struct{ Arguments string } } `json:"tool_calls"`
				}
			}
		}
		if json.Unmarshal(bytes.TrimPrefix(line, []byte("data: ")), &chunk) != nil || len(chunk.Choices) == 0 {
			continue
		}
		text += chunk.Choices[0].Delta.Content
		for _, call := range chunk.Choices[0].Delta.Calls {
			arguments += call.Function.Arguments
		}
	}
	return text, arguments, err
}

func quote(text string) []byte {
	quoted, _ := json.Marshal(text) // a string always encodes
	return quoted
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	if *t = append(*t, p...); len(*t) > 8*keptOutput {
		*t = append((*t)[:0], (*t)[len(*t)-keptOutput:]...)
	}
	return len(p), nil
}
