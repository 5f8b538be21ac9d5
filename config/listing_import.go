package config

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

// ListingPackage is the npm package, under the MIT licence, whose data the listing is made from.
const ListingPackage = "@earendil-works/pi-ai"

const (
	packageDataDir = "package/dist/providers/data/"
	// maxUnpackedBytes is about twenty times the size of the package.
	maxUnpackedBytes = 256 << 20
)

// Listing is the models of the built-in providers, as read from a release of [ListingPackage].
type Listing struct {
	Source ListingSource
	Models map[string][]Model // by provider
}

// ImportListing reads the package's tarball.
func ImportListing(tarball []byte) (*Listing, error) {
	files, err := unpackData(tarball)
	if err != nil {
		return nil, fmt.Errorf("the package cannot be unpacked: %w", err)
	}
	l := &Listing{Source: ListingSource{Package: ListingPackage}, Models: map[string][]Model{}}
	err = errors.Join(json.Unmarshal(files["package/package.json"], &l.Source), json.Unmarshal(files[packageDataDir+".manifest.json"], &l.Source))
	if err != nil || l.Source.GeneratedAt.IsZero() {
		return nil, errors.New("the package has no model data in a form that this version of pi-dsh reads")
	}
	for _, b := range builtins() {
		data := files[packageDataDir+b.id+".json"]
		if b.defaultModel == "" || data == nil {
			continue
		}
		models, err := importModels(data)
		if err != nil {
			return nil, fmt.Errorf("the models of %s: %w", b.id, err)
		}
		if len(models) > 0 {
			l.Models[b.id] = models
		}
	}
	if len(l.Models) == 0 {
		return nil, errors.New("the package lists no model")
	}
	l.copyMissingLevels()
	return l, nil
}

// copyMissingLevels mends the entries of resellers that do not say that a model always thinks.
// Only its maker runs a closed model, so it lacks the same levels wherever it is sold.
func (l *Listing) copyMissingLevels() {
	closed := map[string]Model{}
	for _, maker := range []string{"anthropic", "openai", "google", "xai", "meta"} {
		for _, m := range l.Models[maker] {
			if alwaysThinks(m) && makerOf(plainID(m.ID)) == maker {
				closed[plainID(m.ID)] = m
			}
		}
	}
	for _, models := range l.Models {
		for i := range models {
			m := &models[i]
			original, found := closed[plainID(m.ID)]
			if _, stated := m.ThinkingLevelMap[ThinkingOff]; !found || stated || !m.Reasoning {
				continue
			}
			levels := maps.Clone(original.ThinkingLevelMap)
			maps.DeleteFunc(levels, func(_ ThinkingLevel, word *string) bool { return word != nil })
			maps.Copy(levels, m.ThinkingLevelMap)
			m.ThinkingLevelMap = levels
		}
	}
}

func unpackData(tarball []byte) (map[string][]byte, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(tarball))
	if err != nil {
		return nil, err
	}
	files, archive := map[string][]byte{}, tar.NewReader(io.LimitReader(unzipped, maxUnpackedBytes))
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		}
		if err != nil {
			return nil, err
		}
		if header.Name == "package/package.json" || strings.HasPrefix(header.Name, packageDataDir) {
			if files[header.Name], err = io.ReadAll(archive); err != nil {
				return nil, err
			}
		}
	}
}

// importModels reads one provider's file, which groups models by protocol and keys them "type:id".
// Headers are not taken, since the value of a header may be a command to run.
func importModels(data []byte) ([]Model, error) {
	var byAPI map[string]map[string]json.RawMessage
	if err := json.Unmarshal(data, &byAPI); err != nil {
		return nil, err
	}
	var models []Model
	for _, entries := range byAPI {
		for key, entry := range entries {
			if !strings.HasPrefix(key, "chat:") {
				continue
			}
			var m Model
			if err := json.Unmarshal(entry, &m); err != nil {
				return nil, fmt.Errorf("%s: %w", key, explainJSON(err))
			}
			if m.ID == "" || m.API == "" || m.ContextWindow <= 0 {
				return nil, fmt.Errorf("%s lacks its id, api or contextWindow", key)
			}
			if m.API == "mistral-conversations" { // Pi's name for Mistral's dialect of Chat Completions
				m.API, m.BaseURL = APIOpenAICompletions, m.BaseURL+"/v1"
				m.Compat = Compat{
					SupportsStore: new(false), SupportsUsageInStreaming: new(false), MaxTokensField: "max_tokens",
					RequiresToolResultName: true, PromptCacheKeyMode: "enabled", SupportsLongCacheRetention: new(false),
				}
			}
			models = append(models, m)
		}
	}
	slices.SortFunc(models, func(a, b Model) int { return strings.Compare(a.ID, b.ID) })
	settlePrices(models)
	return models, nil
}

// settlePrices decides what each zero in the data means, so that budgets err on the safe side.
// A model without a price is free if its id says so or its provider charges for no model, as on
// a flat-rate plan; otherwise its price is unknown. A cache price of zero is as much as input.
func settlePrices(models []Model) {
	priced := func(m Model) bool { return m.Cost != nil && (m.Cost.Input > 0 || m.Cost.Output > 0) }
	charges := slices.ContainsFunc(models, priced)
	fillCache := func(p *Price) {
		if p.CacheRead <= 0 {
			p.CacheRead = p.Input
		}
		if p.CacheWrite <= 0 {
			p.CacheWrite = p.Input
		}
	}
	for i := range models {
		switch m := &models[i]; {
		case priced(*m):
			fillCache(m.Cost)
			for tier := range m.Cost.Tiers {
				fillCache(&m.Cost.Tiers[tier].Price)
			}
		case charges && !strings.HasSuffix(m.ID, "free"):
			m.Cost = nil
		default:
			m.Cost = &Price{}
		}
	}
}

// Files returns the listing as it is stored, by path. Each model has a line, so a change reads well in a diff.
func (l *Listing) Files() map[string][]byte {
	source, _ := json.Marshal(l.Source) // all of it was just decoded from JSON
	files := map[string][]byte{sourceFile: append(source, '\n')}
	for _, id := range slices.Sorted(maps.Keys(l.Models)) {
		lines := make([][]byte, len(l.Models[id]))
		for i, m := range l.Models[id] {
			lines[i], _ = json.Marshal(m)
		}
		files[listingDir+id+".json"] = fmt.Appendf(nil, "[\n%s\n]\n", bytes.Join(lines, []byte(",\n")))
	}
	return files
}
