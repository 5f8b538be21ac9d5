package signin

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/llm/wire"
)

const trialTimeLimit = time.Minute

func (f *flow) key(ctx context.Context) (string, error) {
	entry, err := f.newEntry(ctx)
	if err != nil {
		return "", err
	}
	detail := "It is tried, then saved in " + text.Tilde(filepath.Join(f.catalog.AgentDir(), "auth.json")) + ", which only you can read."
	if why := config.ClosedSubscription(f.provider.ID); why != "" {
		detail = why + ".\n" + detail
	}
	key, err := f.user.Ask(ctx, Question{Title: "API key for " + f.provider.Name, Detail: detail, Secret: true})
	if err != nil {
		return "", err
	}
	if entry.Key = strings.TrimSpace(key); entry.Key == "" {
		return "", errors.New("the key is empty; nothing was saved")
	}
	if strings.HasPrefix(entry.Key, "sk-ant-oat") {
		return "", errors.New("that is a token of a Claude plan, not an API key. " + config.ClosedSubscription("anthropic"))
	}
	return f.save(ctx, entry, "the key")
}

// newEntry keeps the variables of the provider's present entry, and asks for those that its address still lacks.
func (f *flow) newEntry(ctx context.Context) (config.Stored, error) {
	stored, err := f.catalog.Stored()
	entry := config.Stored{Type: config.StoredKey, Env: config.Environment{}}
	if err != nil {
		return entry, err
	}
	maps.Copy(entry.Env, stored[f.provider.ID].Env)
	m := f.trialModel()
	if m == nil {
		return entry, nil
	}
	for _, variable := range []string{"CLOUDFLARE_ACCOUNT_ID", "CLOUDFLARE_GATEWAY_ID"} {
		if strings.Contains(m.BaseURL, "{"+variable+"}") {
			if err := f.askFor(ctx, entry.Env, variable, Question{Title: variable}); err != nil {
				return entry, err
			}
		}
	}
	if f.provider.ID == config.ProviderAzure && m.BaseURL == "" {
		err = f.azureResource(ctx, entry.Env)
	}
	return entry, err
}

func (f *flow) trialModel() *config.Model {
	models := f.catalog.All()
	at := slices.IndexFunc(models, func(m *config.Model) bool { return m.Provider == f.provider.ID })
	if named := f.catalog.Find(f.provider.ID, f.Model); named != nil || at < 0 {
		return named
	}
	// A model that no list has is taken to be like the default one.
	m := *models[at]
	m.ID = cmp.Or(f.Model, m.ID)
	return &m
}

// save stores an entry that works. One that cannot be judged is stored only if the user says so.
func (f *flow) save(ctx context.Context, entry config.Stored, what string) (string, error) {
	outcome := "Saved " + what + " for " + f.provider.Name
	if f.Unchecked {
		return outcome + ", without trying it", f.catalog.Store(ctx, f.provider.ID, &entry)
	}
	err := f.try(ctx, entry)
	failure, _ := errors.AsType[*llm.Error](err)
	switch {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case err == nil:
		outcome += "; it works"
	case failure != nil && failure.Kind == llm.Quota:
		outcome += ", but its account cannot pay for a request now: " + failure.Message
	// A 403 may be about this model alone.
	case failure != nil && failure.Kind == llm.Unauthorized && failure.Status != http.StatusForbidden:
		return "", fmt.Errorf("nothing was saved, because %s did not work: %w", what, err)
	default:
		chosen, askErr := f.user.Choose(ctx, fmt.Sprintf("Could not tell whether %s works\n%v", what, err), []string{"Do not save it", "Save it anyway"})
		if askErr != nil || chosen == 0 {
			return "", fmt.Errorf("nothing was saved, because %s could not be tried: %w; pi-dsh login takes --model ID to try another model, and --no-check to save without trying", what, err)
		}
		outcome += ", though it could not be tried"
	}
	return outcome, f.catalog.Store(ctx, f.provider.ID, &entry)
}

// try sends one small request, since some providers list their models to anybody.
func (f *flow) try(ctx context.Context, entry config.Stored) error {
	m := f.trialModel()
	if m == nil {
		return errors.New(f.provider.ID + " lists no model to try it with")
	}
	if !slices.Contains(config.APIs(), m.API) {
		return errors.New("an extension speaks the protocol of " + m.Route())
	}
	f.user.Tell("Trying " + m.Route() + "…")
	ctx, cancel := context.WithTimeout(ctx, trialTimeLimit)
	defer cancel()
	client := wire.New(wire.Options{Credentials: func(ctx context.Context, m *config.Model) (config.Credentials, error) {
		return f.catalog.TrialCredentials(ctx, m, entry)
	}})
	_, err := client.Stream(ctx, &llm.Request{
		Model: m, Thinking: m.ClampThinking(config.ThinkingOff), MaxTokens: 2048, CacheKey: rand.Text(),
		Messages: []*llm.Message{llm.NewUser(llm.Text("Reply with the word OK."))},
	}, func(llm.Delta) {})
	return err
}
