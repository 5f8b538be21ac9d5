package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

// ListModels writes a table of the available models that have every word of search in their route or name.
func ListModels(w io.Writer, catalog *config.Catalog, search string) error {
	available := catalog.Available()
	if len(available) == 0 {
		if _, _, err := catalog.Choose(config.Selection{}, config.DefaultSettings()); err != nil {
			return err
		}
	}
	words := strings.Fields(strings.ToLower(search))
	models := slices.DeleteFunc(available, func(m *config.Model) bool {
		known := strings.ToLower(m.Route() + " " + m.Name)
		return slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(known, word) })
	})
	if len(models) == 0 {
		return fmt.Errorf("no available model matches %q", search)
	}
	slices.SortFunc(models, func(a, b *config.Model) int { return strings.Compare(a.Route(), b.Route()) })
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "provider\tmodel\tcontext\tmax-out\tthinking\timages\t$/M in/out")
	yesNo := map[bool]string{true: "yes", false: "no"}
	for _, m := range models {
		price := "unknown"
		if m.Cost != nil {
			price = fmt.Sprintf("%.4g/%.4g", m.Cost.Input, m.Cost.Output)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", text.OneLine(text.Inert(m.Provider)), text.OneLine(text.Inert(m.ID)),
			tokens(m.ContextWindow), tokens(m.MaxTokens), yesNo[m.Reasoning], yesNo[slices.Contains(m.Input, "image")], price)
	}
	return table.Flush()
}

func tokens(n int) string {
	if n >= 1e6 {
		return fmt.Sprintf("%.3gM", float64(n)/1e6)
	}
	return fmt.Sprintf("%.4gK", float64(n)/1e3)
}
