package resources

import (
	"bytes"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/pi-dsh/pi-dsh/config"
)

// document is a Markdown file with the front matter that skills and templates use.
type document struct {
	Name        string `yaml:"name"`
	Description string `yaml:"description"`
	// ArgumentHint is a node because people write [focus] without quotes, which YAML reads as a list.
	ArgumentHint           yaml.Node `yaml:"argument-hint"`
	DisableModelInvocation bool      `yaml:"disable-model-invocation"`

	whole []byte
	body  string
}

func readDocument(path string) (document, error) {
	text, err := config.ReadText(path)
	if err != nil {
		return document{}, err
	}
	text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n")) // Markdown and YAML end a line at a lone CR too
	doc := document{whole: text, body: strings.TrimSpace(string(text))}
	first, rest, _ := strings.Cut(doc.body, "\n")
	if strings.TrimSpace(first) != "---" {
		return doc, nil
	}
	end := 0
	for line := range strings.Lines(rest) {
		if strings.TrimRight(line, " \t\n") == "---" {
			doc.body = strings.TrimSpace(rest[end+len(line):])
			// The blank line stands for the opening dashes, so that line numbers are the file's.
			if err := yaml.Unmarshal([]byte("\n"+rest[:end]), &doc); err != nil {
				return doc, fmt.Errorf("%s: front matter: %w", path, err)
			}
			break
		}
		end += len(line)
	}
	doc.Name, doc.Description = strings.TrimSpace(doc.Name), strings.TrimSpace(doc.Description)
	return doc, nil
}

func (d document) argumentHint() string {
	if d.ArgumentHint.Kind != yaml.SequenceNode {
		return d.ArgumentHint.Value
	}
	hint, _ := yaml.Marshal(&d.ArgumentHint) // it was just parsed
	return strings.TrimSpace(string(hint))
}
