package ui

import (
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/ui/internal/dialog"
	"github.com/pi-dsh/pi-dsh/ui/internal/markdown"
	"github.com/pi-dsh/pi-dsh/ui/internal/paint"
)

func (m *model) withLastReply(use func(reply string)) {
	m.request(api.GetLastReply{}, func(reply api.Reply) {
		if reply.Message == nil {
			m.Say("There is no reply to copy")
		} else {
			use(text.Inert(reply.Message.Content.Text()))
		}
	})
}

func (m *model) copyReply() { m.withLastReply(m.Copy) }

// copyPart copies the last reply, or lets the user choose between that and its code blocks.
func (m *model) copyPart() {
	m.withLastReply(func(reply string) {
		blocks := markdown.CodeBlocks(reply)
		if len(blocks) == 0 {
			m.Copy(reply)
			return
		}
		length := func(s string) string { return text.Count(strings.Count(s, "\n")+1, "line") }
		choices := []dialog.Choice[string]{{Value: reply, Label: "The whole reply", Note: length(reply)}}
		for _, block := range blocks {
			choices = append(choices, dialog.Choice[string]{
				Value: block.Code, Label: paint.Label(block.Code), Note: paint.Join(", ", paint.Label(block.Language), length(block.Code)),
			})
		}
		picker := &dialog.Picker[string]{Screen: m.Screen, Title: "Copy", Pick: m.Copy}
		picker.Set(choices)
		m.Open(picker)
	})
}
