package ui

import (
	"bytes"
	"os"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
)

// burstGap is the longest pause between two parts of one paste.
const burstGap = 100 * time.Millisecond

// keyboard is the terminal's input, with paste brackets added where the terminal has left
// them out. Otherwise each pasted line would be sent, or run, by itself. It goes by what
// arrives in one read, which holds however slowly the keys are then handled.
type keyboard struct {
	*os.File
	// bracketed is set inside a paste that the terminal has marked. recent finds a mark that two reads share.
	bracketed bool
	recent    []byte
	// lastBurst is when a part of an unmarked paste last came, and unfinished the character that it broke off in.
	lastBurst  time.Time
	unfinished []byte
}

func (k *keyboard) Read(p []byte) (int, error) {
	room := len(p) - len(ansi.BracketedPasteStart+ansi.BracketedPasteEnd)
	if room <= utf8.UTFMax {
		return k.File.Read(p)
	}
	carried := copy(p, k.unfinished)
	n, err := k.File.Read(p[carried:room])
	chunk := p[:carried+n]
	k.unfinished = nil
	// Keys that were pressed straight after a paste may share its last read.
	pasted, keys := chunk, []byte(nil)
	if at := slices.IndexFunc(chunk, isControl); at >= 0 {
		pasted, keys = chunk[:at], chunk[at:]
	}
	if k.trackBrackets(chunk) || !k.isPaste(pasted) {
		return len(chunk), err
	}
	k.lastBurst = time.Now()
	last := len(pasted) - 1
	for last > 0 && !utf8.RuneStart(pasted[last]) {
		last--
	}
	if keys == nil && !utf8.FullRune(pasted[last:]) {
		pasted, k.unfinished = pasted[:last], slices.Clone(pasted[last:])
	}
	return copy(p, ansi.BracketedPasteStart+string(pasted)+ansi.BracketedPasteEnd+string(keys)), err
}

func isControl(b byte) bool { return b < ' ' && b != '\r' && b != '\n' && b != '\t' || b == ansi.DEL }

// trackBrackets reports whether a chunk has a part in a paste that the terminal has marked.
func (k *keyboard) trackBrackets(chunk []byte) bool {
	was, seen := k.bracketed, slices.Concat(k.recent, chunk)
	start, end := bytes.LastIndex(seen, []byte(ansi.BracketedPasteStart)), bytes.LastIndex(seen, []byte(ansi.BracketedPasteEnd))
	if start != end {
		k.bracketed = start > end
	}
	k.recent = seen[max(len(seen)-len(ansi.BracketedPasteStart)+1, 0):]
	return was || k.bracketed
}

// isPaste holds for text that has several lines, or that follows such text at once.
func (k *keyboard) isPaste(plain []byte) bool {
	lines := bytes.Trim(plain, "\r\n")
	return bytes.ContainsAny(lines, "\r\n") || len(lines) > 0 && time.Since(k.lastBurst) < burstGap
}
