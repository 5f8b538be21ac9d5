package llm

import (
	"bytes"
	"encoding/json"
	"errors"
	"unsafe"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Marshal is json.Marshal without HTML escapes, which would bloat source code.
func Marshal(v any) ([]byte, error) {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(v); err != nil {
		return nil, err
	}
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n")), nil
}

// Unmarshal reads stored JSON in one pass, where encoding/json takes two for
// each level with a method. It takes what JavaScript writes, such as half a
// surrogate pair, and matches names by case.
func Unmarshal(data []byte, v any) error {
	return jsonv2.Unmarshal(data, v, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}

// RepeatedKey finds a key that an object in data has twice. Readers differ on which of its values counts.
func RepeatedKey(data []byte) (key string, found bool) {
	_, err := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowInvalidUTF8(true)).ReadValue()
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok && errors.Is(err, jsontext.ErrDuplicateName) {
		return syntax.JSONPointer.LastToken(), true
	}
	return "", false
}

// longString is a string that is decoded with one copy, where the library takes two.
type longString string

// UnmarshalJSONFrom implements [jsonv2.UnmarshalerFrom].
func (s *longString) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	if in.PeekKind() != '"' {
		return jsonv2.UnmarshalDecode(in, (*string)(s))
	}
	quoted, err := in.ReadValue()
	if err != nil {
		return err
	}
	text, _ := jsontext.AppendUnquote(nil, quoted) // it reports bad UTF-8 too, which it has replaced
	*s = longString(unsafe.String(unsafe.SliceData(text), len(text)))
	return nil
}
