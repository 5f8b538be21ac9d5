package lsp

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/pi-dsh/pi-dsh/internal/leaf/walk"
)

const (
	maxFileBytes = 2 << 20
	maxOpenFiles = 20
	maxScanned   = 100_000
)

// document is a file whose text the server takes from us, not from the disk.
type document struct {
	text          string
	version, used int
}

// stamp changes when a file does.
type stamp struct{ size, modified int64 }

func readSource(path string) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() || info.Size() > maxFileBytes {
		return "", fmt.Errorf("%s is not a file of at most %d MiB", path, maxFileBytes>>20)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	return string(data), err
}

// catchUp tells the server of all that has changed on disk, and then that path holds source.
func (c *client) catchUp(ctx context.Context, path, source string) error {
	events, err := c.scan(ctx)
	if err == nil && len(events) > 0 {
		err = c.conn.Notify(ctx, "workspace/didChangeWatchedFiles", map[string][]fileEvent{"changes": events})
	}
	if err != nil {
		return err
	}
	others := slices.DeleteFunc(slices.Collect(maps.Keys(c.documents)), func(other string) bool { return other == path })
	slices.SortFunc(others, func(a, b string) int { return c.documents[b].used - c.documents[a].used })
	changed := len(events) > 0
	for i, other := range others {
		switch current, readErr := readSource(other); {
		case readErr != nil || i >= maxOpenFiles-1:
			delete(c.documents, other)
			changed, err = true, c.conn.Notify(ctx, "textDocument/didClose", documentAt(other))
		case current != c.documents[other].text:
			changed, err = true, c.send(ctx, other, current)
		}
		if err != nil {
			return err
		}
	}
	// After any change the file gets a new version, so that the report on that version covers the change.
	if open := c.documents[path]; changed || open == nil || open.text != source {
		if err := c.send(ctx, path, source); err != nil {
			return err
		}
	}
	c.clock++
	c.documents[path].used = c.clock
	return nil
}

// send gives the server a new version of a file.
func (c *client) send(ctx context.Context, path, source string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c.clock++
	id := documentID{uriOf(path), c.clock}
	c.mu.Lock()
	delete(c.reports, path)
	c.mu.Unlock()
	if open := c.documents[path]; open != nil {
		open.text, open.version = source, id.Version
		return c.conn.Notify(ctx, "textDocument/didChange", changeParams{documentParams{id}, []wholeText{{source}}})
	}
	c.documents[path] = &document{text: source, version: id.Version}
	return c.conn.Notify(ctx, "textDocument/didOpen", openParams{openedDocument{id, languageID(path), source}})
}

// scan finds the files that have changed since the last scan. Most servers leave watching the disk to their client.
func (c *client) scan(ctx context.Context) (events []fileEvent, err error) {
	now, visited := map[string]stamp{}, 0
	_, err = walk.Tree(ctx, c.root, c.root, func(e walk.Entry) bool {
		if c.server.serves(e.Path) || slices.Contains(c.server.manifests, filepath.Base(e.Path)) {
			path := filepath.Join(c.root, e.Path)
			if info, err := os.Stat(path); err == nil {
				now[path] = stamp{info.Size(), info.ModTime().UnixNano()}
			}
		}
		visited++
		return visited < maxScanned
	})
	if err != nil {
		return nil, err
	}
	before := c.onDisk
	c.onDisk = now
	if before == nil {
		return nil, nil
	}
	for path, current := range now {
		if old, known := before[path]; !known {
			events = append(events, fileEvent{uriOf(path), fileCreated})
		} else if old != current && c.documents[path] == nil {
			events = append(events, fileEvent{uriOf(path), fileChanged})
		}
		delete(before, path)
	}
	for path := range before {
		if _, err := os.Stat(path); err != nil { // one that exists is only ignored now, or past the limit
			events = append(events, fileEvent{uriOf(path), fileDeleted})
		}
	}
	return events, nil
}
