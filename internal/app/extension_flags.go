package app

import (
	"fmt"
	"maps"

	"github.com/pi-dsh/pi-dsh/internal/extension"
)

// claimableFlags are the flags that pi-dsh has and Pi has not, so that an extension may have taken their names.
func (o *Options) claimableFlags() map[string]*string {
	return map[string]*string{"preset": &o.Preset, "sandbox": &o.Sandbox, "goal": &o.Goal, "check": &o.Check}
}

// settleFlags gives extensions the flags that they registered, and refuses those that nobody knows.
func (app *App) settleFlags(host *extension.Host) error {
	var registered []extension.Flag
	if host != nil {
		registered = host.Flags()
	}
	given := map[string]*string{}
	maps.Copy(given, app.Options.ExtensionFlags)
	var claimed []string
	for _, flag := range registered {
		claimed = append(claimed, flag.Name)
		if value, typed := given[flag.Name]; typed && value == nil && flag.Type == "string" {
			return UsageError{fmt.Errorf("the flag --%s of the extension %s needs a value", flag.Name, flag.Extension)}
		}
		if own := app.Options.claimableFlags()[flag.Name]; own != nil {
			app.warn(fmt.Sprintf("the flag --%s of the extension %s replaces the built-in one", flag.Name, flag.Extension))
			if *own != "" {
				given[flag.Name], *own = new(*own), ""
			}
		}
	}
	app.Options.ExtensionFlags = given
	return app.Options.refuseUnclaimedFlags(claimed)
}
