package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/tidwall/gjson"
)

// Permissions are the rules about what tools may do.
type Permissions struct {
	Allow []PermissionRule `json:"allow" doc:"What runs without asking, such as bash(go test *)."`
	Ask   []PermissionRule `json:"ask" doc:"What the user must approve, such as edit."`
	Deny  []PermissionRule `json:"deny" doc:"What never runs, such as read(.env)."`
}

// PermissionRule is written as "tool" or "tool(pattern)".
type PermissionRule struct{ Tool, Pattern string }

// ParsePermissionRule reads a rule. Its tool may be in any case, and a command may end in ":*" for " *".
func ParsePermissionRule(written string) (PermissionRule, error) {
	tool, rest, opened := strings.Cut(strings.TrimSpace(written), "(")
	pattern, closed := strings.CutSuffix(rest, ")")
	r := PermissionRule{strings.ToLower(strings.TrimSpace(tool)), strings.TrimSpace(pattern)}
	if r.Tool == "" || strings.Trim(r.Tool, "abcdefghijklmnopqrstuvwxyz0123456789_-.*") != "" || opened && (!closed || r.Pattern == "") {
		return r, fmt.Errorf("%q is not a rule; write a tool's name, or one with a pattern, as in bash(git push *)", written)
	}
	if slices.Contains([]string{"read", "edit", "write"}, r.Tool) && !doublestar.ValidatePattern(r.Pattern) {
		return r, fmt.Errorf(`the path in %q has an unclosed [ or {; write \[ for the character itself`, written)
	}
	if start, found := strings.CutSuffix(r.Pattern, ":*"); found && r.Tool == "bash" {
		r.Pattern = start + " *"
	}
	if r.Pattern == "*" {
		r.Pattern = ""
	}
	return r, nil
}

func (r PermissionRule) String() string {
	if r.Pattern == "" {
		return r.Tool
	}
	return r.Tool + "(" + r.Pattern + ")"
}

// MarshalText writes the rule as a user would.
func (r PermissionRule) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText is [ParsePermissionRule].
func (r *PermissionRule) UnmarshalText(written []byte) (err error) {
	*r, err = ParsePermissionRule(string(written))
	return err
}

// UnmarshalJSON refuses an unknown key, since a misspelt "deny" would stop nothing.
func (p *Permissions) UnmarshalJSON(data []byte) error {
	object := gjson.ParseBytes(data)
	if !object.IsObject() && object.Type != gjson.Null {
		return errors.New(`it must be an object with the lists "allow", "ask" and "deny"`)
	}
	lists := map[string]*[]PermissionRule{"allow": &p.Allow, "ask": &p.Ask, "deny": &p.Deny}
	for key, value := range object.ForEach {
		list := lists[strings.ToLower(key.Str)]
		if list == nil && object.IsObject() {
			return fmt.Errorf(`it has %q, but only "allow", "ask" and "deny" are known`, key.Str)
		}
		for _, written := range value.Array() {
			rule, err := ParsePermissionRule(written.String())
			if err != nil {
				return err
			}
			*list = append(*list, rule)
		}
	}
	return nil
}

// ProjectPermissionsPath is the file that holds a project's own rules.
func ProjectPermissionsPath(cwd string) string { return filepath.Join(ProjectDir(cwd), "pi-dsh.json") }

// ProjectPermissions reads a project's rules. The caller drops Allow unless the project is trusted.
func ProjectPermissions(cwd string) (Permissions, error) {
	return readPermissions(ProjectPermissionsPath(cwd), "permissions")
}

// SavedPermissionsPath is the file that holds, by folder, the rules made at prompts and with /permissions.
func SavedPermissionsPath(agentDir string) string {
	return filepath.Join(StateDir(agentDir), "permissions.json")
}

// SavedPermissions reads the rules that are saved for cwd.
func SavedPermissions(agentDir, cwd string) (Permissions, error) {
	return readPermissions(SavedPermissionsPath(agentDir), canonical(cwd))
}

// UpdateSavedPermissions changes the rules that are saved for cwd.
func UpdateSavedPermissions(agentDir, cwd string, change func(*Permissions)) error {
	path := SavedPermissionsPath(agentDir)
	return UpdateJSON(path, func(object []byte) ([]byte, error) {
		saved, err := permissionsIn(path, object, canonical(cwd))
		if err != nil {
			return nil, err
		}
		change(&saved)
		return setKey(object, canonical(cwd), saved)
	})
}

func readPermissions(path, key string) (Permissions, error) {
	object, err := ReadJSON(path)
	if err != nil {
		return Permissions{}, err
	}
	return permissionsIn(path, object, key)
}

func permissionsIn(path string, object []byte, wanted string) (p Permissions, err error) {
	for key, value := range gjson.ParseBytes(object).ForEach {
		switch {
		case key.Str == wanted || wanted == "permissions" && strings.EqualFold(key.Str, wanted):
			if err := json.Unmarshal([]byte(value.Raw), &p); err != nil {
				return p, fmt.Errorf("%s: %q: %w", path, key.Str, err)
			}
		case wanted == "permissions" && key.Str != "$schema":
			return p, fmt.Errorf(`%s: a project's file can only hold "permissions"; move %q to your own pi-dsh.json`, path, key.Str)
		}
	}
	return p, nil
}
