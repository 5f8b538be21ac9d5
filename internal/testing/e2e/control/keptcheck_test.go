package control_test

import (
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	. "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestAPlanIsApprovedWithItsCheck(t *testing.T) {
	t.Parallel()
	for _, verb := range []string{"goal", "approve"} {
		t.Run(verb, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, Replies(Call("exit_plan_mode", args{"plan": "THE PLAN"}), Say("THE PLAN")))
			w.Expect(1, "-p", "/plan a shed --check false")
			w.Expect(0, "-p", "/plan a shed")
			w.Model.SetScript(claimsEachRound)
			for _, slip := range []string{" it", ".", " --check", " now --check false"} {
				w.Expect(1, "-c", "-p", "/plan "+verb+slip)
			}
			w.Expect(3, "-c", "-p", "/plan "+verb+" --check test -e shed")
			harness.Contains(t, lastState(w, "pi-dsh/goal").Get("objective").Str, "THE PLAN")
			w.Write("shed", "")
			w.Expect(0, "-c", "-p", "/goal resume")
		})
	}
}

func TestGoingOnWithAGoalLosesNeitherItNorItsCheck(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		flags []string
		code  int
		check string
	}{
		"the same flag":       {[]string{"--goal", "build a shed"}, 3, "false"},
		"the same command":    {[]string{"/goal build a shed"}, 3, "false"},
		"resume with a check": {[]string{"/goal resume --check true"}, 0, "true"},
		"resume with a word":  {[]string{"/goal resume please"}, 1, "false"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, Always(Fail(400, "enough")))
			w.Expect(1, "-p", "--goal", "build a shed", "--check", "false")
			w.Model.SetScript(claimsEachRound)
			w.Expect(tt.code, append([]string{"-c", "-p"}, tt.flags...)...)
			g := lastState(w, "pi-dsh/goal")
			equal(t, "objective", g.Get("objective").Str, "build a shed")
			equal(t, "check", g.Get("check").Str, tt.check)
		})
	}
}
