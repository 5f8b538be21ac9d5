package signin

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/pi-dsh/pi-dsh/config"
)

// askFor sets a variable of an entry, unless the environment has it. A blank answer leaves it as it is.
func (f *flow) askFor(ctx context.Context, env config.Environment, variable string, q Question) error {
	if os.Getenv(variable) != "" {
		return nil
	}
	if env[variable] != "" {
		q.Detail = "Leave it blank to keep " + env[variable] + "."
	}
	answer, err := f.user.Ask(ctx, q)
	if answer = strings.TrimSpace(answer); answer != "" {
		env[variable] = answer
	}
	if errors.Is(err, ErrNoAnswer) {
		return nil
	}
	return err
}

func (f *flow) azureResource(ctx context.Context, env config.Environment) error {
	const address, name = "AZURE_OPENAI_BASE_URL", "AZURE_OPENAI_RESOURCE_NAME"
	if os.Getenv(name) != "" {
		return nil
	}
	err := f.askFor(ctx, env, address, Question{Title: "The resource's name or endpoint", Detail: "For example my-resource, or https://my-resource.openai.azure.com."})
	switch typed := env[address]; {
	case typed == "" || strings.Contains(typed, "://"):
	case strings.Contains(typed, "."):
		env[address] = "https://" + typed
	default:
		env[address] = "https://" + typed + ".openai.azure.com"
	}
	return err
}

func (f *flow) entraID(ctx context.Context) (string, error) {
	entry, err := f.newEntry(ctx)
	if err != nil {
		return "", err
	}
	return f.save(ctx, entry, "the setup")
}

func (f *flow) awsProfile(ctx context.Context) (string, error) {
	return f.cloudSetup(ctx,
		setting{"AWS_PROFILE", Question{Title: "AWS profile", Detail: "Leave it blank for the default credentials."}},
		setting{"AWS_REGION", Question{Title: "AWS region", Detail: "Leave it blank for the profile's own."}})
}

func (f *flow) googleProject(ctx context.Context) (string, error) {
	return f.cloudSetup(ctx,
		setting{"GOOGLE_CLOUD_PROJECT", Question{Title: "Google Cloud project", Detail: "Leave it blank for that of your credentials."}},
		setting{"GOOGLE_CLOUD_LOCATION", Question{Title: "Location", Detail: "Leave it blank for global."}})
}

type setting struct {
	variable string
	question Question
}

// cloudSetup saves where a cloud's credentials are to be used. The credentials stay with the cloud's own tools.
func (f *flow) cloudSetup(ctx context.Context, settings ...setting) (string, error) {
	entry, err := f.newEntry(ctx)
	if err != nil {
		return "", err
	}
	for _, s := range settings {
		if err := f.askFor(ctx, entry.Env, s.variable, s.question); err != nil {
			return "", err
		}
	}
	return f.save(ctx, entry, "the setup")
}
