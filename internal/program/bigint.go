package program

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// maxSafeInteger is JavaScript's Number.MAX_SAFE_INTEGER.
const maxSafeInteger = 1<<53 - 1

// bigInt is an integer in a message that JavaScript's parser would round. The runner puts a BigInt in its place.
type bigInt struct {
	Path   []string `json:"path"`
	Digits string   `json:"digits"`
}

// encodeField encodes the value for a field of a message, and lists its big integers.
func encodeField(field string, value any) (json.RawMessage, []bigInt, error) {
	encoded, err := llm.Marshal(value)
	if err != nil || !llm.HasLongNumber(encoded) {
		return encoded, nil, err
	}
	return encoded, appendBigInts(nil, gjson.ParseBytes(encoded), []string{field}), nil
}

func appendBigInts(found []bigInt, value gjson.Result, path []string) []bigInt {
	switch {
	case value.Type == gjson.JSON:
		for key, inner := range value.ForEach {
			found = appendBigInts(found, inner, append(path, key.String()))
		}
	case value.Type == gjson.Number && !strings.ContainsAny(value.Raw, ".eE"):
		if n, err := strconv.ParseInt(value.Raw, 10, 64); err != nil || n > maxSafeInteger || n < -maxSafeInteger {
			found = append(found, bigInt{slices.Clone(path), value.Raw})
		}
	}
	return found
}
