package secret

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unsafe"
)

const maskStart = "[secret:"

// Mask returns text with a mask in place of each secret.
func Mask(text string) string {
	f := current()
	var out strings.Builder
	done := 0
	for m, found := f.next(text, 0); found; m, found = f.next(text, done) {
		out.WriteString(text[done:m.start])
		out.WriteString(m.mask())
		done = m.end
	}
	if done == 0 {
		return text
	}
	out.WriteString(text[done:])
	return out.String()
}

// Within yields each part of text that [Mask] would replace.
func Within(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		f := current()
		for m, found := f.next(text, 0); found; m, found = f.next(text, m.end) {
			if !yield(m.piece()) {
				return
			}
		}
	}
}

// In reports whether data, which may be text or JSON, holds a secret.
func In(data []byte) bool {
	_, found := current().next(view(data), 0)
	return found
}

// MaskJSON masks the strings in JSON or JSON lines. All else stays byte for byte.
func MaskJSON(data []byte) []byte {
	if !In(data) {
		return data
	}
	return changeStrings(data, Mask)
}

// Use is a mask that was found in a text.
type Use struct {
	Mask string
	// Value is empty if this process does not know it, as when the mask is from an earlier run.
	Value string
}

var maskPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\[secret:(?:\*+|([\w.-]*:[0-9a-f]{6,14})(?::(\d{1,6})-(\d{1,6}))?)\]`)
})

// isInMask reports whether text[start:end] lies inside a mask.
func isInMask(text string, start, end int) bool {
	const longestMask = 256
	from := max(start-longestMask, 0)
	at := strings.LastIndex(text[from:min(start+len(maskStart), len(text))], maskStart)
	if at < 0 {
		return false
	}
	from += at
	span := maskPattern().FindStringIndex(text[from:min(from+longestMask, len(text))])
	return span != nil && span[0] == 0 && from+span[1] >= end
}

// Restore puts the values back in place of their masks, and lists the masks that it found.
// Text that only resembles a mask, as an example in a manual does, is left alone, as are the masks in except.
func Restore(text string, except ...string) (restored string, uses []Use) {
	if !strings.Contains(text, maskStart) {
		return text, nil
	}
	restored = maskPattern().ReplaceAllStringFunc(text, func(mask string) string {
		parts := maskPattern().FindStringSubmatch(mask)
		value, isMask := "", true // which holds for a blot
		if label := parts[1]; label != "" {
			value, isMask = current().valueOf(label)
		}
		if !isMask || slices.Contains(except, mask) {
			return mask
		}
		if parts[2] != "" {
			from, _ := strconv.Atoi(parts[2])
			to, _ := strconv.Atoi(parts[3])
			if from >= to || to > len(value) {
				from, to = 0, 0
			}
			value = value[from:to]
		}
		uses = append(uses, Use{mask, value})
		if value == "" {
			return mask
		}
		return value
	})
	return restored, uses
}

// RestoreCheck is [Restore] for a user's check, which comes from the log. With a mask left in
// it, a check would test something else, and one that searches for a leaked key would pass.
func RestoreCheck(check string) (string, error) {
	restored, uses := Restore(check)
	for _, use := range uses {
		if use.Value == "" {
			return "", fmt.Errorf("%s in the check stands for a secret whose value is no longer known; give the check again, with the value", use.Mask)
		}
	}
	return restored, nil
}

// RestoreJSON is [Restore] for the strings in JSON.
func RestoreJSON(data []byte, except ...string) (restored []byte, uses []Use) {
	if !bytes.Contains(data, []byte(maskStart)) {
		return data, nil
	}
	restored = changeStrings(data, func(text string) string {
		text, found := Restore(text, except...)
		uses = append(uses, found...)
		return text
	})
	return restored, uses
}

// changeStrings applies change to each string in JSON, keys included.
func changeStrings(data []byte, change func(string) string) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	for {
		start := bytes.IndexByte(data, '"')
		if start < 0 {
			out.Write(data)
			return out.Bytes()
		}
		end := start + 1
		for ; end < len(data) && data[end] != '"' && data[end] != '\n'; end++ {
			if data[end] == '\\' {
				end++
			}
		}
		end = min(end+1, len(data))
		out.Write(data[:start])
		var text string
		if err := json.Unmarshal(data[start:end], &text); err != nil {
			out.WriteString(change(string(data[start:end]))) // damaged JSON is treated as text
		} else if changed := change(text); changed == text {
			out.Write(data[start:end])
		} else {
			_ = encoder.Encode(changed) // a string always encodes
			out.Truncate(out.Len() - 1)
		}
		data = data[end:]
	}
}

// view reads bytes as a string without copying them. The string must not outlive the call that made it.
func view(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }
