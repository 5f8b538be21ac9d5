package config

import "context"

// ResolveValue reads a setting that may hold a secret, as a provider's key is read: a
// literal, a text with $VARIABLES, or a !command. Its errors complete a sentence about the setting.
func ResolveValue(ctx context.Context, setting string) (string, error) {
	return new(provider).resolve(ctx, setting)
}
