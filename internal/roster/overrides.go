package roster

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/config"
)

// Overrides is plugins.json: packs that the user has disabled or configured.
type Overrides struct {
	Disabled []string `json:"disabled"`
	// Config gives, by pack, values that go over those of pi-dsh.json.
	Config map[string]map[string]json.RawMessage `json:"config"`

	path string
}

// PackStatus is a row of the roster as the user sees it.
type PackStatus struct {
	Name        string   `json:"name"`
	Description string   `json:"description"`
	Enabled     bool     `json:"enabled"`
	Core        bool     `json:"core"`
	Requires    []string `json:"requires"`
	// Config holds the pack's keys with the values in force.
	Config map[string]json.RawMessage `json:"config"`
}

func overridesPath(agentDir string) string {
	return filepath.Join(config.StateDir(agentDir), "plugins.json")
}

// LoadOverrides reads the user's overrides. A missing file has none.
func LoadOverrides(agentDir string) (*Overrides, error) {
	path := overridesPath(agentDir)
	object, err := config.ReadJSON(path)
	if err != nil {
		return nil, err
	}
	return parseOverrides(path, object)
}

func parseOverrides(path string, object []byte) (*Overrides, error) {
	o := &Overrides{path: path, Disabled: []string{}, Config: map[string]map[string]json.RawMessage{}}
	decoder := json.NewDecoder(bytes.NewReader(object))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(o); err != nil {
		return nil, fmt.Errorf(`%s: %w; it takes {"disabled": ["pack"], "config": {"pack": {"key": value}}}`, path, err)
	}
	for i, name := range o.Disabled {
		o.Disabled[i] = strings.ToLower(strings.TrimSpace(name))
	}
	return o, nil
}

// ChangeOverrides saves what change makes of the overrides, unless the standard
// preset, or the one in pi-dsh.json, could then not start.
func ChangeOverrides(agentDir string, change func(*Overrides) error) error {
	cfg, _, err := config.Load(agentDir)
	if err != nil {
		return err
	}
	path := overridesPath(agentDir)
	return config.UpdateJSON(path, func(object []byte) ([]byte, error) {
		o, err := parseOverrides(path, object)
		if err == nil {
			err = change(o)
		}
		if err == nil {
			_, err = o.List(cfg, "")
		}
		if err != nil {
			return nil, err
		}
		return json.MarshalIndent(o, "", "  ")
	})
}

// SetEnabled turns a pack on or off.
func (o *Overrides) SetEnabled(name string, enabled bool) error {
	known := slices.Contains(o.Disabled, name)
	if o.Disabled = slices.DeleteFunc(o.Disabled, func(other string) bool { return other == name }); !enabled {
		o.Disabled = append(o.Disabled, name)
	}
	if known && enabled {
		return nil // even a name that is no pack can be taken off the list
	}
	r, err := findRow(name)
	if err == nil && enabled && r.optIn {
		at := slices.IndexFunc(Presets(), func(p Preset) bool { return p.has(r) })
		return fmt.Errorf("%s is on only in its preset; use --preset %s", name, Presets()[at].Name)
	}
	return err
}

// SetValue overrides one of a pack's keys; an empty value removes the override.
func (o *Overrides) SetValue(name, key string, value json.RawMessage) error {
	// Even an override that is not valid can be removed.
	if _, present := o.Config[name][key]; !present {
		if err := checkKeys(name, key); err != nil {
			return err
		}
	}
	values := map[string]json.RawMessage{}
	maps.Copy(values, o.Config[name])
	if values[key] = value; len(value) == 0 {
		delete(values, key)
	}
	if o.Config == nil {
		o.Config = map[string]map[string]json.RawMessage{}
	}
	if o.Config[name] = values; len(values) == 0 {
		delete(o.Config, name)
	}
	return nil
}

// List gives every row of a preset, by default cfg's. It lays the overrides over cfg.
func (o *Overrides) List(cfg *config.Config, presetName string) ([]PackStatus, error) {
	if err := o.apply(cfg); err != nil {
		return nil, err
	}
	preset, err := findPreset(cmp.Or(presetName, cfg.Preset))
	if err == nil {
		_, err = o.rows(preset)
	}
	if err != nil {
		return nil, err
	}
	inForce, err := json.Marshal(cfg)
	var list []PackStatus
	for _, r := range slices.DeleteFunc(roster(), func(r row) bool { return !preset.has(r) }) {
		status := PackStatus{r.name, r.about, !slices.Contains(o.Disabled, r.name), r.core, append([]string{}, r.needs...), map[string]json.RawMessage{}}
		for _, key := range r.keys {
			status.Config[key] = json.RawMessage(gjson.GetBytes(inForce, key).Raw)
		}
		list = append(list, status)
	}
	return list, err
}

func findRow(name string) (row, error) {
	var names []string
	for _, r := range roster() {
		if r.name == name {
			return r, nil
		}
		names = append(names, r.name)
	}
	return row{}, fmt.Errorf("there is no pack %q (the nearest is %q); `pi-dsh plugins list` shows them", name, config.Nearest(name, names))
}

func checkKeys(pack string, keys ...string) error {
	r, err := findRow(pack)
	if err != nil {
		return err
	}
	for _, key := range keys {
		if !slices.Contains(r.keys, key) {
			return fmt.Errorf("the pack %s has no key %q; it has %s", pack, key, cmp.Or(strings.Join(r.keys, ", "), "none"))
		}
	}
	return nil
}

func (o *Overrides) apply(cfg *config.Config) error {
	for _, name := range slices.Sorted(maps.Keys(o.Config)) {
		if err := checkKeys(name, slices.Sorted(maps.Keys(o.Config[name]))...); err != nil {
			return fmt.Errorf("%s: %w", o.path, err)
		}
		object, err := json.Marshal(o.Config[name])
		if err == nil {
			_, err = cfg.Apply(o.path, object)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// rows gives a preset's enabled rows, if they can work together.
func (o *Overrides) rows(preset Preset) ([]row, error) {
	rows := slices.DeleteFunc(roster(), func(r row) bool { return !preset.has(r) || slices.Contains(o.Disabled, r.name) })
	for _, name := range o.Disabled {
		off, err := findRow(name)
		if err == nil {
			err = whyNeeded(off, rows, preset)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", o.path, err)
		}
	}
	return rows, nil
}

func whyNeeded(off row, on []row, preset Preset) error {
	var dependants []string
	for _, r := range on {
		if slices.Contains(r.needs, off.name) {
			dependants = append(dependants, r.name)
		}
	}
	switch {
	case off.core:
		return fmt.Errorf("%s is a core pack and cannot be disabled; leave it enabled, and use --exclude-tools to hide a tool", off.name)
	case len(dependants) > 0:
		return fmt.Errorf("%s is needed by %s; leave it enabled, or first run `pi-dsh plugins set %s disabled`",
			off.name, strings.Join(dependants, ", "), strings.Join(dependants, " disabled` and `pi-dsh plugins set "))
	case slices.Contains(preset.relies(), off.name):
		return fmt.Errorf("the %s preset needs %s; choose another preset, or run `pi-dsh plugins set %[2]s enabled`", preset.Name, off.name)
	}
	return nil
}
