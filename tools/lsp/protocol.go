package lsp

import (
	"net/url"
	"strings"
)

// position counts lines from zero, and characters in UTF-16 units from zero.
type position struct {
	Line      int `json:"line"`
	Character int `json:"character"`
}

type span struct {
	Start position `json:"start"`
}

type location struct {
	URI   string `json:"uri"`
	Range span   `json:"range"`
}

type documentID struct {
	URI     string `json:"uri"`
	Version int    `json:"version,omitempty"`
}

type documentParams struct {
	Document documentID `json:"textDocument"`
}

type positionParams struct {
	documentParams
	Position position `json:"position"`
	Context  struct {
		IncludeDeclaration bool `json:"includeDeclaration"`
	} `json:"context,omitzero"`
}

type openParams struct {
	Document openedDocument `json:"textDocument"`
}

type openedDocument struct {
	documentID
	Language string `json:"languageId"`
	Text     string `json:"text"`
}

type changeParams struct {
	documentParams
	Changes []wholeText `json:"contentChanges"`
}

type wholeText struct {
	Text string `json:"text"`
}

type fileEvent struct {
	URI  string `json:"uri"`
	Type int    `json:"type"`
}

// The types of a fileEvent.
const (
	fileCreated = iota + 1
	fileChanged
	fileDeleted
)

type diagnostic struct {
	Range    span   `json:"range"`
	Severity int    `json:"severity"`
	Message  string `json:"message"`
}

// isError takes a diagnostic without a severity for an error, as the protocol advises.
func (d diagnostic) isError() bool { return d.Severity <= 1 }

// report is what a server last said of a file. Not all say which version they mean.
type report struct {
	URI         string       `json:"uri"`
	Version     int          `json:"version"`
	Diagnostics []diagnostic `json:"diagnostics"`
}

// symbol is a DocumentSymbol, which has Selection and Children, or a SymbolInformation, which has Location.
type symbol struct {
	Name      string    `json:"name"`
	Kind      int       `json:"kind"`
	Selection span      `json:"selectionRange"`
	Children  []symbol  `json:"children"`
	Location  *location `json:"location"`
}

func (s symbol) kindName() string {
	kinds := strings.Fields(`file module namespace package class method property field constructor enum interface function
		variable constant string number boolean array object key null member struct event operator type-parameter`)
	if s.Kind < 1 || s.Kind > len(kinds) {
		return "symbol"
	}
	return kinds[s.Kind-1]
}

func uriOf(path string) string { return (&url.URL{Scheme: "file", Path: path}).String() }

// pathOf leaves a URI that names no file as it is.
func pathOf(uri string) string {
	if parsed, err := url.Parse(uri); err == nil && parsed.Scheme == "file" {
		return parsed.Path
	}
	return uri
}

func documentAt(path string) documentParams { return documentParams{documentID{URI: uriOf(path)}} }
