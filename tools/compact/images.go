package compact

import (
	"fmt"
	"math"
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/tools/internal/spill"
)

// fitImages keeps the context within the limits that the catalog knows, which spares a refused request.
func (c *compactor) fitImages() error {
	for c.overImageLimit() {
		if _, err := c.halveImages(); err != nil {
			return err
		}
	}
	return nil
}

func (c *compactor) overImageLimit() bool {
	model := c.agent.Model()
	if model == nil || !slices.Contains(model.Input, "image") {
		return false
	}
	count, size := countImages(c.agent.Log().Context())
	over := func(n, limit int) bool { return limit > 0 && n > limit }
	return over(count, model.InputLimits.Images.MaxPerRequest) || over(size, model.InputLimits.MaxRequestBytes)
}

// countImages returns their number, and their size as they are sent.
func countImages(items []session.Item) (count, size int) {
	for _, item := range items {
		for i := range item.Message.Content {
			if block := &item.Message.Content[i]; block.Type == llm.BlockImage {
				count, size = count+1, size+len(block.Data)
			}
		}
	}
	return count, size
}

// halveImages moves the older half of the context's images to files, and reports
// whether there were any. Providers' limits differ and few are published, so
// halving until the request is accepted finds each in a few tries.
func (c *compactor) halveImages() (bool, error) {
	items := c.agent.Log().Context()
	total, _ := countImages(items)
	if total == 0 {
		return false, nil
	}
	moving := (total + 1) / 2
	folder := spill.For(c.agent.StateDir(), c.agent.Log().Header())
	var edits []session.Record
	for left := moving; left > 0; items = items[1:] {
		item := items[0]
		images := item.Message.Content.Only(llm.BlockImage)
		n := min(left, len(images))
		if n == 0 {
			continue
		}
		left -= n
		body, err := folder.Content(item.Entry.ID, slices.Concat(item.Message.Content.Only(llm.BlockText), images[:n]), math.MaxInt, prunedHeadShare)
		if err != nil {
			return false, fmt.Errorf("the images could not be moved to files: %w", err)
		}
		if total == 1 {
			body += "\n[the provider does not take this image even by itself, so reading it again will not help]"
		}
		edit, err := session.ContextEdit(item.Entry, append(llm.Text(body), images[n:]...))
		if err != nil {
			return false, err
		}
		edits = append(edits, edit)
	}
	if _, err := c.agent.Log().Append(edits...); err != nil {
		return false, err
	}
	c.agent.Warn("the provider does not take this request's %s; the oldest %d moved to files", text.Count(total, "image"), moving)
	return true, nil
}
