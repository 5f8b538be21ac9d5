package config

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"time"

	"github.com/tidwall/gjson"
)

// The kinds of entry in auth.json.
const (
	StoredKey     = "api_key"
	StoredAccount = "oauth"
)

// authLockPatience is Pi's for auth.json, whose lock is held while a token is refreshed.
const authLockPatience = 30 * time.Second

// Stored is one entry of auth.json, in Pi's format.
type Stored struct {
	Type string `json:"type" enum:"api_key,oauth"`
	// Key is a literal, a text with $VARIABLES or a !command.
	Key string      `json:"key,omitempty"`
	Env Environment `json:"env,omitempty"`

	Access  string `json:"access,omitempty"`
	Refresh string `json:"refresh,omitempty"`
	// Expires is in milliseconds since 1970.
	Expires  float64  `json:"expires,omitempty"`
	ClientID string   `json:"clientId,omitempty"`
	Scopes   []string `json:"scopes,omitempty"`
}

// AgentDir is the folder that the catalog's files are in.
func (c *Catalog) AgentDir() string { return c.agentDir }

func (c *Catalog) authPath() string { return filepath.Join(c.agentDir, "auth.json") }

func readAuth(path string) (stored map[string]Stored, warnings []string, err error) {
	data, err := ReadJSON(path)
	if err != nil {
		return nil, nil, err
	}
	d := decoder{file: path}
	d.decode(data, &stored)
	return stored, d.problems, nil
}

// reloadAuth takes up what any program has written to auth.json.
func (c *Catalog) reloadAuth() error {
	stored, _, err := readAuth(c.authPath()) // the warnings were shown at the start
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !reflect.DeepEqual(stored, c.stored) {
		c.stored = stored
		c.rebuild()
	}
	return nil
}

// Stored returns the entries of auth.json as they are now, by provider, including those that only Pi can use.
func (c *Catalog) Stored() (map[string]Stored, error) {
	stored, _, err := readAuth(c.authPath())
	return stored, err
}

// Store replaces a provider's entry in auth.json, which only the user can then read. A nil entry removes it.
func (c *Catalog) Store(ctx context.Context, providerID string, entry *Stored) error {
	return c.updateAuth(ctx, func(object []byte) ([]byte, error) {
		if entry == nil {
			return setKey(object, providerID, nil)
		}
		c.forgetCommand(entry.Key)
		return setKey(object, providerID, entry)
	})
}

// Amend gives change a provider's entry as it is on disk, and stores the fields that change sets.
// No other process, and no Pi, can read or write the entry meanwhile, so a refresh token is spent only once.
func (c *Catalog) Amend(ctx context.Context, providerID string, change func(*Stored) error) error {
	return c.updateAuth(ctx, func(object []byte) ([]byte, error) {
		var stored map[string]Stored
		(&decoder{}).decode(object, &stored)
		entry := stored[providerID]
		if err := change(&entry); err != nil || reflect.DeepEqual(entry, stored[providerID]) {
			return object, err
		}
		return mergeKey(object, providerID, entry)
	})
}

func (c *Catalog) updateAuth(ctx context.Context, change func(object []byte) ([]byte, error)) error {
	// Pi locks the file that a link leads to.
	path := canonical(c.authPath())
	err := updateLocked(ctx, path, authLockPatience, func(object []byte) ([]byte, error) {
		if err := os.Chmod(path, 0o600); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		return change(object)
	})
	// Even a failed change may have shown that another program has written.
	return cmp.Or(err, c.reloadAuth())
}

// mergeKey lays the fields of value over the object under a top-level key, and keeps its others.
func mergeKey(object []byte, key string, value any) ([]byte, error) {
	fields, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	old := gjson.GetBytes(object, gjson.Escape(key)).Raw
	return setKey(object, key, mergeJSON(json.RawMessage(old), fields))
}
