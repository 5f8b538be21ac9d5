package subagents

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"unicode/utf8"

	"github.com/pi-dsh/pi-dsh/internal/dotenv"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

// What the catalog itself keeps of a result.
const (
	catalogTextChars = 4000
	catalogDataChars = 8000
)

// Report is a settled child with its whole result. Unless its status is
// [Completed], Text is only the last that it said.
type Report struct {
	Record
	Text string
	// Data is its structured result, if it gave one.
	Data json.RawMessage
	// Err is why a child that has just run failed. Only its text is stored, as Error.
	Err error
}

func noticeOf(report Report) Message {
	return Message{Key: fmt.Sprintf("settled:%s:%d", report.ID, report.Activation), From: report.Address(), Report: &report}
}

// settle completes a record whose status is set, and stores it.
func (t *Tree) settle(r *Record, place Place, result Result) error {
	dotenv.LearnPrinted(result.Text + "\n" + string(result.Data)) // another product has masked nothing
	r.Presence, r.SettledAt, r.Unread = Settled, now(), result.Unread
	r.Unfinished = append(r.Unfinished, result.Unfinished...)
	r.StopReason = cmp.Or(r.StopReason, StopReason(r.Status))
	r.Continuable = r.Continuable && result.Data == nil
	r.Error, r.LatestText = text.Clip(r.Error, catalogTextChars), ""
	var textErr, dataErr error
	if r.ResultText = text.Clip(result.Text, catalogTextChars); r.ResultText != result.Text {
		r.ResultFile, textErr = keep(t.fileOf(*r, fmt.Sprintf(".%d.txt", r.Activation)), []byte(result.Text))
	}
	if utf8.RuneCount(result.Data) <= catalogDataChars {
		r.ResultData = result.Data
	} else {
		r.DataFile, dataErr = keep(t.fileOf(*r, fmt.Sprintf(".%d.json", r.Activation)), result.Data)
	}
	closeErr := t.closePlace(r, place)
	if c := r.Changes; r.Status == Completed && c.Recorded() && c.Problem != "" && r.Runner != "" {
		r.Status, r.StopReason, r.Error = Failed, StopReason(Failed), "its last changes did not come home: "+c.Problem
	}
	saveErr := t.host.Save(*r)
	if saveErr == nil && r.Runner != "" {
		_ = os.Remove(t.places.reachedFile(r.ID)) // the record has taken its place
	}
	return errors.Join(textErr, dataErr, closeErr, saveErr)
}

func (t *Tree) closePlace(r *Record, place Place) error {
	t.stopServices(*r, place)
	return t.places.Close(r, place)
}

// keep writes a file durably, and returns its path if that worked.
func keep(path string, content []byte) (string, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return "", err
	}
	_, err = file.WriteString(secret.Mask(string(content)))
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return "", err
	}
	return path, nil
}

func loadReport(r Record) Report {
	report := Report{Record: r, Text: r.ResultText, Data: r.ResultData}
	load := func(path string) []byte {
		if path == "" {
			return nil
		}
		content, err := os.ReadFile(path)
		if err != nil {
			report.Text += fmt.Sprintf("\n[part of the result is missing: %v]", err)
		}
		return content
	}
	if whole := load(r.ResultFile); whole != nil {
		report.Text = string(whole)
	}
	if whole := load(r.DataFile); whole != nil {
		report.Data = whole
	}
	return report
}
