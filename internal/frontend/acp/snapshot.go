package acp

import (
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/roster"
)

// snapshot is the state that the client holds, so that only changes are sent.
type snapshot struct {
	plan     []planEntry
	commands []command
	settings settings
	usage    usageUpdate
}

// announce tells a client that has just got the session how things stand.
func (f *feed) announce() {
	f.mu.Lock()
	defer f.mu.Unlock()
	// The answer held the options, and in version 2 the commands.
	f.shown.settings, f.shown.commands, f.shown.usage = settingsOf(f.session), nil, usageUpdate{}
	if f.host.v2 {
		f.shown.commands = f.host.commands(f.session)
	}
	f.refresh()
	f.showTitle(f.session.Log().Name())
	if f.last != nil {
		f.showUsage()
	}
}

func (f *feed) refresh() {
	f.showPlan()
	if commands := f.host.commands(f.session); !slices.Equal(commands, f.shown.commands) {
		f.shown.commands = commands
		f.send(commandsUpdate{kind{"available_commands_update"}, commands})
	}
	if now := settingsOf(f.session); now != f.shown.settings {
		f.shown.settings = now
		f.send(optionsUpdate{kind{"config_option_update"}, f.host.configOptions(f.session)})
	}
	// Children, titles and compaction spend too.
	if f.session.Log().Usage().Cost.Total != f.shown.usage.Cost.Amount {
		f.showUsage()
	}
}

func (f *feed) showTitle(title string) {
	if title != "" {
		f.send(titleUpdate{kind{"session_info_update"}, title})
	}
}

func (f *feed) showUsage() {
	window := f.session.ContextUsage()
	usage := usageUpdate{kind{"usage_update"}, window.Tokens, window.Window, cost{f.session.Log().Usage().Cost.Total, "USD"}}
	if usage != f.shown.usage {
		f.shown.usage = usage
		f.send(usage)
	}
}

func (f *feed) showPlan() {
	entries := todos(f.session)
	if slices.Equal(entries, f.shown.plan) {
		return
	}
	if f.shown.plan = entries; f.host.v2 {
		f.send(planUpdate{kind: kind{"plan_update"}, Plan: &planItems{"items", "todos", entries}})
	} else {
		f.send(planUpdate{kind: kind{"plan"}, Entries: entries})
	}
}

// todos asks the one pack, since other widgets cost more and this runs at every change.
func todos(s *roster.Session) []planEntry {
	entries := []planEntry{}
	for _, p := range s.Packs() {
		if p.Name != "todo" || p.Widgets == nil {
			continue
		}
		for _, item := range p.Widgets()[0].Items {
			entry := planEntry{item.Text, "medium", "pending"}
			switch item.Tone {
			case agent.Active:
				entry.Status = "in_progress"
			case agent.Done:
				entry.Status = "completed"
			}
			entries = append(entries, entry)
		}
	}
	return entries
}

func (c *client) commands(s *roster.Session) []command {
	commands := []command{}
	for _, known := range s.Commands() {
		listed := command{Name: known.Name, Description: known.Description, Input: commandInput{Hint: known.Usage}}
		if c.v2 {
			if listed.Type = "command"; known.Usage != "" {
				listed.Input.Type = "text"
			}
		}
		commands = append(commands, listed)
	}
	return commands
}
