package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	typeAPIKey = "api_key"
	typeOAuth  = "oauth"
)

// storedCredential is one entry of auth.json.
type storedCredential struct {
	Type string      `json:"type" enum:"api_key,oauth"`
	Key  string      `json:"key"`
	Env  environment `json:"env"`
}

func (c *Catalog) authPath() string { return filepath.Join(c.agentDir, "auth.json") }

func readAuth(path string) (stored map[string]storedCredential, warnings []string, err error) {
	data, err := ReadJSON(path)
	if err != nil {
		return nil, nil, err
	}
	d := decoder{file: path}
	d.decode(data, &stored)
	return stored, d.problems, nil
}

// SaveKey stores a provider's API key in auth.json, which only the user can then read.
func (c *Catalog) SaveKey(providerID, key string) error {
	p := c.provider(providerID)
	if p == nil {
		return c.unknownProvider(providerID)
	}
	if key = strings.TrimSpace(key); key == "" {
		return errors.New("the key is empty")
	}
	entry := struct {
		Type string            `json:"type"`
		Key  string            `json:"key"`
		Env  map[string]string `json:"env,omitempty"`
	}{typeAPIKey, key, p.stored.Env}
	return c.updateAuth(p.id, entry)
}

// RemoveKey takes a provider's entry out of auth.json.
func (c *Catalog) RemoveKey(providerID string) error { return c.updateAuth(providerID, nil) }

func (c *Catalog) updateAuth(providerID string, entry any) error {
	err := UpdateJSON(c.authPath(), func(object []byte) ([]byte, error) {
		if err := os.Chmod(c.authPath(), 0o600); err != nil && !errors.Is(err, os.ErrNotExist) {
			return nil, err
		}
		return setKey(object, providerID, entry)
	})
	if err == nil {
		_, err = c.Reload()
	}
	return err
}

// useKey gives a provider a key for this process only. It wins over every other source.
func (c *Catalog) useKey(providerID, key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.runKeys[providerID] = key
}

func (c *Catalog) runKey(p *provider) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.runKeys[p.id]
}

// bearerToken is how gateways in front of Anthropic are usually given their token.
func (p *provider) bearerToken() string {
	if p.id != "anthropic" {
		return ""
	}
	return p.stored.Env.get("ANTHROPIC_AUTH_TOKEN")
}

// missingKey says why the provider has no credentials, without running any command.
func (c *Catalog) missingKey(p *provider) error {
	if c.runKey(p) != "" {
		return nil
	}
	if setting := cmp.Or(p.stored.Key, p.entry.APIKey); setting != "" {
		if _, err := p.stored.Env.interpolate(setting); err != nil && !strings.HasPrefix(setting, "!") {
			return fmt.Errorf("the API key of %s %w", p.id, err)
		}
		return nil
	}
	switch {
	case p.stored.Env.get(p.builtin.keyVariable) != "" || p.bearerToken() != "":
		return nil
	case p.stored.Type == typeOAuth || len(p.entry.OAuth) > 0:
		return fmt.Errorf("%s is set up for subscription sign-in (OAuth), which pi-dsh does not have; give it an API key with %s", p.id, p.keyAdvice())
	case p.builtin.id == "" || p.builtin.urlVariable != "":
		return nil // a server of the user's own may need none
	}
	return fmt.Errorf("%s has no API key; give it one with %s", p.id, p.keyAdvice())
}

func (p *provider) keyAdvice() string {
	return strings.TrimPrefix(p.builtin.keyVariable+", /login or --api-key", ", ")
}

// ready reports whether the provider is set up. A local server counts once something points at it.
func (c *Catalog) ready(p *provider) bool {
	if p.builtin.urlVariable != "" && p.stored.Env.get(p.builtin.urlVariable)+p.entry.BaseURL+p.stored.Type == "" && len(p.stated) == 0 {
		return false
	}
	return p.problem == nil && c.missingKey(p) == nil
}

// Check says why requests to m would fail for want of a protocol or credentials.
func (c *Catalog) Check(m *Model) error {
	p := c.provider(m.Provider)
	switch {
	case p == nil:
		return c.unknownProvider(m.Provider)
	case p.problem != nil:
		return p.problem
	case !p.speaks(m.API):
		return fmt.Errorf("%s needs the %q protocol, which pi-dsh does not speak; it speaks %s, %s, %s and %s",
			m.Route(), m.API, APIOpenAICompletions, APIOpenAIResponses, APIAnthropicMessages, APIGoogle)
	}
	return c.missingKey(p)
}

// Credentials returns the key and headers for one request to m. The key comes from
// --api-key, auth.json, models.json or the environment, in that order; it is empty for a server that needs none.
func (c *Catalog) Credentials(ctx context.Context, m *Model) (Credentials, error) {
	if err := c.Check(m); err != nil {
		return Credentials{}, err
	}
	p := c.provider(m.Provider)
	if p == nil { // an extension has just taken it away
		return Credentials{}, c.unknownProvider(m.Provider)
	}
	key, err := c.key(ctx, p)
	if err != nil {
		return Credentials{}, fmt.Errorf("the API key of %s %w", p.id, err)
	}
	headers := map[string]string{}
	if token := p.bearerToken(); key == "" && token != "" {
		headers["Authorization"] = "Bearer " + token
	}
	for _, settings := range []map[string]string{p.entry.Headers, m.headers} {
		for _, name := range slices.Sorted(maps.Keys(settings)) {
			if headers[name], err = p.stored.Env.resolve(ctx, settings[name]); err != nil {
				return Credentials{}, fmt.Errorf("header %s of %s %w", name, p.id, err)
			}
		}
	}
	if p.entry.AuthHeader && key != "" {
		headers["Authorization"] = "Bearer " + key
	}
	return Credentials{APIKey: key, Headers: headers}, nil
}

func (c *Catalog) key(ctx context.Context, p *provider) (string, error) {
	if key := c.runKey(p); key != "" {
		return key, nil
	}
	if p.stored.Key == "" && p.entry.APIKey == "" {
		return p.stored.Env.get(p.builtin.keyVariable), nil
	}
	if !strings.HasPrefix(p.stored.Key, "!") {
		return p.stored.Env.resolve(ctx, cmp.Or(p.stored.Key, p.entry.APIKey))
	}
	// As in Pi, a command in auth.json runs once and one in models.json for every request.
	c.mu.Lock()
	key, cached := c.commands[p.stored.Key]
	c.mu.Unlock()
	if cached {
		return key, nil
	}
	key, err := p.stored.Env.resolve(ctx, p.stored.Key)
	if err == nil {
		c.mu.Lock()
		c.commands[p.stored.Key] = key
		c.mu.Unlock()
	}
	return key, err
}
