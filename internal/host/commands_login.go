package host

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

const (
	loginTitle  = "Provider"
	logoutTitle = "Remove the key of"
)

func (b builtins) providers(stored bool) []config.ProviderStatus {
	return slices.DeleteFunc(b.s.App.Catalog.Providers(), func(p config.ProviderStatus) bool { return stored && !p.Stored })
}

func (b builtins) completeProvider(stored bool) func(string) []api.Completion {
	return func(typed string) (found []api.Completion) {
		for _, p := range b.providers(stored) {
			if strings.HasPrefix(p.ID, typed) {
				found = append(found, api.Completion{Value: p.ID, Description: p.Name})
			}
		}
		return found
	}
}

// chooseProvider returns the provider that is named, or else the one that the user picks.
func (b builtins) chooseProvider(ctx context.Context, title, args string, stored bool) (config.ProviderStatus, error) {
	if !b.h.attended() {
		return config.ProviderStatus{}, errNeedsScreen
	}
	named, _ := agent.CutWord(args)
	providers := b.providers(stored)
	p := picker{title: title, Picker: api.Picker{Empty: "No key is saved"}}
	for _, provider := range providers {
		if strings.EqualFold(provider.ID, named) {
			return provider, nil
		}
		note := provider.KeyVariable
		if provider.Stored {
			note = "key saved"
		} else if provider.Ready {
			note = "ready"
		}
		p.add(provider.ID, api.Row{Label: provider.Name, Note: note})
	}
	id, _, err := b.pick(ctx, p)
	if err != nil {
		return config.ProviderStatus{}, err
	}
	return providers[slices.Index(p.values, id)], nil
}

func (b builtins) login(ctx context.Context, args string) (none api.Reply, _ error) {
	provider, err := b.chooseProvider(ctx, loginTitle, args, false)
	if err != nil {
		return none, err
	}
	key, err := b.ask(ctx, api.Question{
		Kind: api.Line, Secret: true, Title: "API key for " + provider.Name, Placeholder: "Paste the key",
		Detail: "It is saved in " + text.Tilde(filepath.Join(b.s.App.AgentDir, "auth.json")) + ", which only you can read.",
	})
	if err != nil {
		return none, err
	}
	if err := b.s.App.Catalog.SaveKey(provider.ID, strings.TrimSpace(key)); err != nil {
		return none, err
	}
	if b.s.Model() != nil {
		return noted("Saved the key for "+provider.Name, nil)
	}
	b.s.Inform("Saved the key for %s", provider.Name)
	return none, b.pickModel(ctx, "")
}

func (b builtins) logout(ctx context.Context, args string) (api.Reply, error) {
	provider, err := b.chooseProvider(ctx, logoutTitle, args, true)
	if err != nil {
		return api.Reply{}, err
	}
	return noted("Removed the saved key for "+provider.Name, b.s.App.Catalog.RemoveKey(provider.ID))
}
