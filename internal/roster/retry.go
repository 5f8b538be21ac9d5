package roster

import (
	"time"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
)

const (
	quickRetries = 3
	// outageRetries last 8 to 11 minutes at the default delays.
	outageRetries = 15
	// longestRetryAfter is the most that an unattended run waits on a server's word before it falls back or fails.
	longestRetryAfter = 5 * time.Minute
)

func retryPolicy(settings config.RetrySettings) agent.RetryPolicy {
	if !settings.Enabled {
		return agent.RetryPolicy{}
	}
	policy := agent.RetryPolicy{
		MaxRetries: outageRetries, QuickRetries: quickRetries,
		BaseDelay: settings.BaseDelay.Duration(), MaxDelay: settings.MaxDelay.Duration(), MaxRetryAfter: longestRetryAfter,
	}
	if own := settings.MaxRetries; own != nil {
		policy.MaxRetries, policy.QuickRetries = *own, min(*own, quickRetries)
	}
	return policy
}
