package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/roster"
)

const runnerTimeLimit = 3 * time.Minute

// checkRunners starts a real machine on each runner, since nothing less tries the image, the quota and every permission.
func (e *examination) checkRunners(ctx context.Context, s *roster.Session) {
	ctx, cancel := context.WithTimeout(ctx, runnerTimeLimit)
	defer cancel()
	names := slices.Sorted(maps.Keys(s.Config().Runners))
	findings := make([]Finding, len(names))
	var checks sync.WaitGroup
	for i, name := range names {
		checks.Go(func() {
			status := OK
			said, err := s.Runner(name).Check(ctx)
			switch {
			case err != nil && ctx.Err() != nil:
				status, said = Problem, fmt.Sprintf("no machine started within %v: %v", runnerTimeLimit, err)
			case err != nil:
				status, said = Problem, err.Error()
			}
			findings[i] = Finding{status, "runner", secret.Mask(name + ": " + said)}
		})
	}
	checks.Wait()
	e.findings = append(e.findings, findings...)
}
