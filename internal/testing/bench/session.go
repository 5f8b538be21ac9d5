package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

const (
	sessionTurns = 10_000
	// turnOutput brings a turn to 5 KB.
	turnOutput = 2900
	turnMark   = "Please check part"
	proseMark  = "NOTES"
)

// prose is text with the line breaks, tabs and quotes that make JSON work.
func prose(size int) string {
	const line = "\tif err := check(\"the next part\", limit); err != nil { return err } // and on\n"
	return (proseMark + "\n" + strings.Repeat(line, size/len(line)+1))[:size]
}

// writeSession saves a session in Pi's format. Each turn is a prompt, a call, its
// result and an answer. A compaction hides all but the last kept turns.
func writeSession(path, workspace string, turns, kept int) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	lines := json.NewEncoder(out)
	lines.SetEscapeHTML(false)
	const stamp = "2026-01-01T00:00:00.000Z"
	at := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()
	err = lines.Encode(session.Header{Type: "session", Version: session.Version, ID: "019b76da-a800-7000-8000-000000000000", Timestamp: stamp, Cwd: workspace})
	var parent *string
	count := 0
	add := func(r session.Record) string {
		count++
		r.ID, r.ParentID, r.Timestamp = fmt.Sprintf("%08x", count), parent, stamp
		parent, err = &r.ID, errors.Join(err, lines.Encode(r))
		return r.ID
	}
	reply := func(stop llm.StopReason, content llm.Content) session.Record {
		return session.MessageRecord(&llm.Message{
			Role: llm.RoleAssistant, Content: content, API: config.APIOpenAICompletions, Provider: "scripted", Model: modeltest.ModelID,
			Usage: &llm.Usage{Input: 1200, Output: 80, TotalTokens: 1280}, StopReason: stop, Timestamp: at,
		})
	}
	var firstKept string
	for turn := range turns {
		prompt := add(session.MessageRecord(&llm.Message{Role: llm.RoleUser, Content: llm.Text(fmt.Sprintf("%s %d.", turnMark, turn)), Timestamp: at}))
		if turn == turns-kept {
			firstKept = prompt
		}
		call := fmt.Sprintf("call_%024d", turn)
		add(reply(llm.StopToolUse, llm.Content{{Type: llm.BlockToolCall, ID: call, Name: "bash", Arguments: fmt.Appendf(nil, `{"command":"cat part%d.go"}`, turn)}}))
		add(session.MessageRecord(&llm.Message{Role: llm.RoleToolResult, ToolCallID: call, ToolName: "bash", Content: llm.Text(prose(turnOutput)), Timestamp: at}))
		add(reply(llm.StopDone, llm.Text(prose(400))))
		if kept < turns && turn == turns-kept/2 {
			add(session.Record{Type: session.TypeCompaction, Summary: prose(4000), FirstKeptEntryID: firstKept, TokensBefore: 180_000})
		}
	}
	// Synced now, or the program that is timed would pay for it with its own first sync.
	return errors.Join(err, out.Flush(), file.Sync(), file.Close())
}
