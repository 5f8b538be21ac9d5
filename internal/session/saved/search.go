package saved

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// Found is a session that a search has found.
type Found struct {
	session.Summary
	// Excerpt shows the match, if it is in a message.
	Excerpt string
}

// Search finds the sessions whose name, id and messages hold all of a query, last changed first.
func (s Store) Search(allFolders bool, query text.Query) []Found {
	return readEach(s.files(allFolders), func(f session.File) (Found, bool) {
		summary, err := f.SummariseWithText()
		if err != nil || !query.Matches(text.Searchable(summary.Name+" "+summary.ID), summary.Text) {
			return Found{}, false
		}
		excerpt := query.Excerpt(summary.Text)
		summary.Text = ""
		return Found{summary, excerpt}, true
	})
}

// SummariesWithText is [Store.Summaries] with the text of the messages, for a list that narrows as the user types.
func (s Store) SummariesWithText(allFolders bool) []session.Summary {
	return readEach(s.files(allFolders), func(f session.File) (session.Summary, bool) {
		summary, err := f.SummariseWithText()
		return summary, err == nil
	})
}

// readEach reads files on every core, and returns what read keeps, in the files' order.
func readEach[T any](files []session.File, read func(session.File) (_ T, keep bool)) (kept []T) {
	results := make([]*T, len(files))
	var taken atomic.Int64
	var readers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), len(files)) {
		readers.Go(func() {
			for i := int(taken.Add(1)) - 1; i < len(files); i = int(taken.Add(1)) - 1 {
				if result, keep := read(files[i]); keep {
					results[i] = &result
				}
			}
		})
	}
	readers.Wait()
	for _, result := range slices.DeleteFunc(results, func(r *T) bool { return r == nil }) {
		kept = append(kept, *result)
	}
	return kept
}
