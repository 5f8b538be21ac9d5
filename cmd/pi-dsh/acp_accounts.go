package main

import (
	"context"
	"errors"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/llm/signin"
)

// editorAccounts signs in for an editor, where nobody can be asked anything.
type editorAccounts struct {
	in *invocation
	// selection is the model that the command line chooses.
	selection config.Selection
}

func (a editorAccounts) LoginWithChatGPT(ctx context.Context) error {
	if !signin.HasBrowser() {
		return errors.New("this machine has no browser; run `pi-dsh login openai --no-browser` in a terminal")
	}
	catalog, err := a.in.signInCatalog()
	if err != nil {
		return err
	}
	provider, err := signin.Find(catalog, config.ProviderOpenAI)
	if err == nil {
		_, err = signin.Login(ctx, catalog, provider, a, signin.Options{Method: signin.ByAccount})
	}
	return err
}

func (a editorAccounts) Logout(ctx context.Context) error {
	catalog, err := a.in.signInCatalog()
	if err != nil {
		return err
	}
	settings, _ := config.LoadSettings(a.in.agentDir, a.in.workspace, false) // a session shows the warnings
	if choice, _, _ := catalog.Choose(a.selection, settings); choice.Model != nil {
		_, err = signin.Logout(ctx, catalog, choice.Model.Provider)
	}
	return err
}

func (editorAccounts) Choose(context.Context, string, []string) (int, error) {
	return 0, signin.ErrNoAnswer
}

func (editorAccounts) Ask(context.Context, signin.Question) (string, error) {
	return "", signin.ErrNoAnswer
}

// Tell writes to the editor's log of its agent.
func (a editorAccounts) Tell(message string) { report(a.in.stderr, errors.New(message)) }
