package sandbox

import (
	"errors"
	"testing"
)

func TestAFenceHoldsInEveryModeThatWrites(t *testing.T) {
	t.Parallel()
	eachRunner(t, func(s *scene) {
		s.host(worktree + "echo keep > main/file; mkdir home")
		s.policy.Fenced, s.policy.Writable = []string{s.root + "/main"}, []string{s.root}
		for _, mode := range []Mode{WorkspaceWrite, FullAccess} {
			s.policy.Mode = mode
			const work = `echo x >> new; git add new; git commit -qm mine; echo x > /dev/null; echo x > ../elsewhere; mktemp -d | xargs rmdir; cat <(echo pipe)`
			if out, err := s.confined(work).CombinedOutput(); err != nil {
				s.Errorf("under %s, ordinary work failed: %v\n%s", mode, err, out)
			}
			for _, script := range []string{"echo x > ../main/file", "touch ../main/new", "rm ../main/file", "git -C ../main add -A", "git -C ../main checkout -qb other", "git -C ../main clean -fd"} {
				if s.confined(script).Run() == nil {
					s.Errorf("under %s this was allowed: %s", mode, script)
				}
			}
			if err := s.policy.CheckWrite("../main/file"); !errors.Is(err, ErrDenied) || s.policy.CheckWrite("file") != nil {
				s.Errorf("under %s, a tool's write behind the fence gave %v", mode, err)
			}
			s.host(`test "$(git -C main status --short --branch; cat main/file)" = "$(printf '## main\n?? file\nkeep')"`)
		}
	})
}
