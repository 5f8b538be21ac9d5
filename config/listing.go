package config

import (
	"archive/zip"
	"bytes"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

//go:generate go run ./internal/gencatalog

//go:embed catalog/*.json
var embeddedFiles embed.FS

const (
	listingDir = "catalog/"
	sourceFile = listingDir + "source.json"
)

// ListingSource says where a listing of models came from.
type ListingSource struct {
	Package     string    `json:"package"`
	Version     string    `json:"version"`
	GeneratedAt time.Time `json:"generatedAt"`
}

// listing holds the models of the built-in providers, in one file for each provider so that only
// those in use are decoded. Its first copy that can be read counts: a downloaded one, then the embedded one.
type listing []fs.FS

func listingPath(agentDir string) string { return filepath.Join(StateDir(agentDir), "catalog.zip") }

// openListing puts the copy that `pi-dsh update --models` saved before the embedded one, if it is newer.
func openListing(agentDir string) (l listing, warnings []string) {
	l = listing{embeddedFiles}
	data, err := os.ReadFile(listingPath(agentDir))
	if errors.Is(err, fs.ErrNotExist) {
		return l, nil
	}
	var saved *zip.Reader
	if err == nil {
		saved, err = zip.NewReader(bytes.NewReader(data), int64(len(data)))
	}
	if err != nil {
		return l, []string{fmt.Sprintf("%s cannot be read (%v), so the built-in models are used; pi-dsh update --models replaces it", listingPath(agentDir), err)}
	}
	if (listing{saved}).source().GeneratedAt.After(l.source().GeneratedAt) {
		l = listing{saved, embeddedFiles}
	}
	return l, nil
}

func (l listing) read(name string) []byte {
	for _, files := range l {
		if data, err := fs.ReadFile(files, name); err == nil {
			return data
		}
	}
	return nil
}

func (l listing) source() (source ListingSource) {
	_ = json.Unmarshal(l.read(sourceFile), &source) // without it, the listing counts as the oldest
	return source
}

// models returns a provider's models, its default first.
func (l listing) models(b builtin) []Model {
	var models []Model
	_ = json.Unmarshal(l.read(listingDir+b.id+".json"), &models) // we wrote it, and a saved copy has a checksum
	if len(models) == 0 {
		return nil
	}
	at := nearestModel(models, b.defaultModel) // a newer listing may have retired it
	first := models[at]
	copy(models[1:], models[:at])
	models[0] = first
	return models
}

// hasID reports whether any provider has a model with this id, alone or after a slash. It decodes nothing.
func (l listing) hasID(id string) bool {
	alone, afterSlash := []byte(`"id":"`+id+`","name"`), []byte(`/`+id+`","name"`)
	return slices.ContainsFunc(builtins(), func(b builtin) bool {
		data := l.read(listingDir + b.id + ".json")
		return bytes.Contains(data, alone) || bytes.Contains(data, afterSlash)
	})
}
