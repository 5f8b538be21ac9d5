package sandbox

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestAnOfflineCommandReachesNoListenerInAnyMode(t *testing.T) {
	eachRunner(t, func(s *scene) {
		server := httptest.NewServer(http.NotFoundHandler())
		defer server.Close()
		script := "if (: </dev/tcp/" + strings.Replace(server.Listener.Addr().String(), ":", "/", 1) + ") 2>/dev/null; then echo open; else echo closed; fi"
		for _, s.policy.Mode = range Modes() {
			for offline, want := range map[bool]string{false: "open\n", true: "closed\n"} {
				s.policy.Offline = offline
				if got, err := s.confined(script).CombinedOutput(); string(got) != want || err != nil {
					s.Errorf("%s, offline %v: got %q, %v; want %q", s.policy.Mode, offline, got, err, want)
				}
			}
		}
		s.policy.Mode, s.policy.Offline = FullAccess, true
		if out, err := s.confined("echo changed > ../outside; grep -q changed ../outside").CombinedOutput(); err != nil {
			s.Errorf("being offline limited writing: %v\n%s", err, out)
		}
	})
}
