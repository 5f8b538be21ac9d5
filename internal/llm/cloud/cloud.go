// Package cloud reaches the models of Azure, Amazon Bedrock and Google Vertex. It
// works out each one's address and, where the user has given no key, asks the
// cloud's own library for credentials. Nothing runs until such a model is used.
package cloud

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

const (
	chainTimeLimit = time.Minute
	renewBefore    = 2 * time.Minute
)

// Chains keeps what the credential chains have given. The zero value is ready for concurrent use.
type Chains struct {
	mu     sync.Mutex
	leases map[string]lease
}

// lease is one answer of a credential chain.
type lease struct {
	secret  string
	expires time.Time // zero if it does not

	aws                           aws.Credentials
	region, project, quotaProject string
}

func (l lease) lasts(d time.Duration) bool { return l.expires.IsZero() || time.Until(l.expires) > d }

// Authorize completes the credentials of a cloud's model, and returns any others as they are.
func (c *Chains) Authorize(ctx context.Context, access config.Access) (config.Credentials, error) {
	switch m := access.Model; {
	case m.API == config.APIBedrockConverse:
		return c.bedrock(ctx, access)
	case m.API == config.APIVertex:
		return c.vertex(ctx, access)
	case m.API == config.APIAzureResponses || m.Provider == config.ProviderAzure:
		return c.azure(ctx, access)
	}
	return access.Credentials, nil
}

// hasKey reports whether the user's settings authenticate the request themselves.
func hasKey(access config.Access) bool {
	return access.APIKey != "" || slices.ContainsFunc(slices.Collect(maps.Keys(access.Headers)), func(name string) bool {
		return slices.Contains([]string{"authorization", "api-key", "x-goog-api-key"}, strings.ToLower(name))
	})
}

// lease asks a chain unless its last answer still holds. The chain is built anew
// each time, so it sees files that the cloud's own tools have rewritten since.
func (c *Chains) lease(ctx context.Context, access config.Access, ask func(context.Context) (lease, error)) (lease, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	name := fmt.Sprint(access.Model.Provider, access.Env, hasKey(access))
	last, known := c.leases[name]
	usable := known && (last.secret == "" || last.secret != access.Refused.CloudSecret)
	if usable && last.lasts(renewBefore) {
		return last, nil
	}
	ctx, cancel := context.WithTimeout(ctx, chainTimeLimit)
	defer cancel()
	next, err := ask(ctx)
	switch {
	case err == nil:
	case usable && last.lasts(0):
		return last, nil
	default:
		// A chain that has worked before is worth waiting for; one that never has is not set up.
		failure := &llm.Error{Kind: llm.Unauthorized}
		if known {
			failure.Kind = llm.Transient
		}
		failure.Message = fmt.Sprintf("found no credentials; %s. The cause: %s", access.Advice, text.Clip(text.OneLine(secret.Mask(err.Error())), 800))
		return lease{}, failure
	}
	secret.Add(access.Model.Provider, next.secret)
	secret.Add(access.Model.Provider, next.aws.SessionToken)
	if c.leases == nil {
		c.leases = map[string]lease{}
	}
	c.leases[name] = next
	return next, nil
}

func notSetUp(format string, args ...any) error {
	return &llm.Error{Kind: llm.Rejected, Message: fmt.Sprintf(format, args...)}
}
