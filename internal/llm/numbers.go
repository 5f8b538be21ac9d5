package llm

import (
	"bytes"
	"encoding/json"
)

// HasLongNumber reports whether JSON may hold a number that a float64 would round: one of 16 digits or more.
func HasLongNumber(data []byte) bool {
	digits := 0
	for _, b := range data {
		if '0' <= b && b <= '9' {
			digits++
		} else if b != '.' {
			digits = 0
		}
		if digits == 16 {
			return true
		}
	}
	return false
}

// DecodeExactly decodes any JSON value so that its numbers encode again as they were written.
func DecodeExactly(data []byte) (value any, ok bool) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	ok = json.Valid(data) && decoder.Decode(&value) == nil
	return value, ok
}
