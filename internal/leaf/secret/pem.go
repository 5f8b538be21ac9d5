package secret

import "strings"

const (
	// minKeyLine is how long a line of a private key is at least, unless it is the last.
	minKeyLine = 40
	// maxLineGap is what may stand between two lines: headers, quotes, or a path from a search.
	maxLineGap    = 200
	maxPrivateKey = 16 << 10
	// A full line has 64 characters, or up to 76 from some programs.
	fullKeyLine, widestKeyLine = 64, 76
)

// privateKeys finds the lines of private keys in PEM. Each line gets a mask of its own, so that a file keeps
// its line numbers, and any indentation or quoting survives. Either marker will do, since output may be cut.
func privateKeys(text string) (found []sighting) {
	previous := 0
	for at := range occurrences(text, "PRIVATE KEY") {
		dashes := strings.LastIndex(text[max(at-len("-----BEGIN ENCRYPTED "), 0):at], "-----")
		if dashes < 0 {
			continue
		}
		marker := max(at-len("-----BEGIN ENCRYPTED "), 0) + dashes
		if strings.HasPrefix(text[marker:], "-----BEGIN") {
			end := min(at+maxPrivateKey, len(text))
			if length := strings.Index(text[at:end], "-----END"); length >= 0 {
				end = at + length
			}
			found = append(found, keyLines(text, at, end, true)...)
			previous = end
		} else if marker > previous && strings.HasPrefix(text[marker:], "-----END") {
			found = append(found, keyLines(text, max(marker-maxPrivateKey, previous), marker, false)...)
			previous = at
		}
	}
	return found
}

// keyLines returns the lines of base64 that follow one another at the start of text[from:to], or else at its end.
func keyLines(text string, from, to int, atStart bool) (lines []sighting) {
	last := from
	for at := from; at < to; at++ {
		if text[at] == '\\' {
			at++ // an escaped line end
			continue
		}
		start := at
		for at < to && inBase64(text[at]) {
			at++
		}
		line := strings.TrimLeft(text[start:at], "+/") // a diff's mark, or a comment's
		if at > start {
			at-- // what ended it may be an escape
		}
		if start-last > maxLineGap {
			if atStart {
				return lines
			}
			lines = nil
		}
		if len(line) >= minKeyLine && (len(lines) > 0 && looksRandom(line) || isEncoded(line)) || len(lines) > 0 && len(line) >= minPrinted && (isRandom(line) || strings.HasSuffix(line, "=")) {
			last = at + 1
			lines = append(lines, sighting{"private_key", line, last - len(line), last})
		}
	}
	if !atStart && to-last > maxLineGap {
		return nil
	}
	return lines
}

// MayHoldKeyLine reports whether text has what could be a full line of a private key.
func MayHoldKeyLine(text string) bool {
	for at := fullKeyLine - 1; at < len(text); at += fullKeyLine {
		start := at
		for at < len(text) && inBase64(text[at]) {
			at++
		}
		for at > start && start > 0 && inBase64(text[start-1]) {
			start--
		}
		if width := at - start; fullKeyLine <= width && width <= widestKeyLine && isEncoded(text[start:at]) {
			return true
		}
	}
	return false
}

func inBase64(c byte) bool { return isLetter(c) || isDigit(c) || c == '+' || c == '/' || c == '=' }

// isEncoded tells base64, of which two fifths are capitals, from a path, a commit's id and a long name in code.
func isEncoded(line string) bool {
	capitals := 0
	for _, c := range []byte(line) {
		if isUpper(c) {
			capitals++
		}
	}
	return capitals*6 >= len(line) && isRandom(line)
}
