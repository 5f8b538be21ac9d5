package reminders_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	. "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
	"github.com/pi-dsh/pi-dsh/schedule"
)

type args = map[string]any

// farOff is a time of day some ten hours ahead in Berlin, so that no reminder falls due by itself during a test.
var farOff = time.Now().UTC().Add(12 * time.Hour).Format("15:00:00")

var weekdays = args{"title": "Build", "prompt": "check the build", "weekly": args{"time": farOff, "time_zone": "Europe/Berlin", "weekdays": []int{5, 4, 3, 2, 1}}}

// remind sets a reminder in a new session and moves it three days into the past, in place of the clock.
func remind(w *harness.World, flags ...string) schedule.Store {
	w.T.Helper()
	w.Model.SetScript(Replies(Call("schedule_create", weekdays), Say("set")))
	w.Expect(0, append(flags, "-p", "every weekday, check the build")...)
	return makeOverdue(w)
}

func makeOverdue(w *harness.World) schedule.Store {
	w.T.Helper()
	stores, err := schedule.Stores(roster.ScheduleDir(w.AgentDir))
	w.Must(err)
	store := stores[len(stores)-1]
	_, err = store.Update(func(b *schedule.Book) error {
		b.Reminders[0].ScheduledAt.Time = time.Now().AddDate(0, 0, -3)
		return nil
	})
	w.Must(err)
	return store
}

func outcomes(w *harness.World) string {
	w.T.Helper()
	return gjson.Get(w.Expect(0, "schedule", "history", "--json").Stdout, "#.outcome|@ugly").Raw
}

func want(t *testing.T, got, want any) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestTheHostDoesTheWorkInTheClosedSession(t *testing.T) {
	t.Parallel()
	w := harness.New(t, nil)
	w.Env = append(w.Env, "TZ=Asia/Kolkata")
	remind(w, "--model", "scripted/"+OtherModelID)
	harness.Contains(t, string(w.Model.Last().Body), "zone is Asia/Kolkata")
	harness.Contains(t, w.Model.Last().Last().Text, `"kind":"weekly","time":"`+farOff+`.000"`, `"weekdays":[1,2,3,4,5]`, `"state":"scheduled","deliveryMode":"host"`, "No reminder host")
	before := w.Model.Last()

	w.Model.SetScript(Replies(Call("bash", args{"command": "touch fixed"}), Say("Fixed the build.")))
	var hosts []*harness.Process
	for range 3 {
		host := w.Command(harness.Binary(t), "schedule", "run", "--once")
		host.Dir = w.Home
		hosts = append(hosts, w.Launch(host))
	}
	for _, host := range hosts {
		want(t, host.Wait().Code, 0)
	}
	w.Must(w.Model.Last().Extends(before))
	want(t, w.Model.Last().Model, OtherModelID)
	want(t, strings.Count(w.Model.Last().Text(), "[SCHEDULE REMINDER BATCH]"), 1)
	want(t, w.Exists("fixed") && strings.Contains(w.Read(w.Sessions()[0]), "Fixed the build."), true)
	want(t, outcomes(w), `["completed"]`)

	harness.Contains(t, w.Expect(0, "-c", "-p", "/dsh").Stdout, "dsh · 1 reminder", "Build", "IST")
	id := gjson.Get(w.Expect(0, "schedule", "list", "--json").Stdout, "0.id").Str
	harness.Contains(t, w.Expect(0, "-c", "-p", "/schedule show "+id).Stdout, "check the build", "completed")
	w.Expect(0, "schedule", "delete", id)
	w.Expect(1, "schedule", "delete", id)
	harness.Contains(t, w.Expect(0, "schedule", "list").Stdout+w.Expect(0, "schedule", "unit").Stdout, "No reminders", "schedule run", w.AgentDir)
}

func TestTheHistoryAgreesWithTheHostsVerdict(t *testing.T) {
	t.Parallel()
	w := harness.New(t, nil)
	remind(w)
	w.Model.SetScript(func(r *Request) Reply {
		switch {
		case r.HasTool("structured_output"):
			harness.Eventually(t, "the lead stops", func() bool { return strings.Contains(w.Read(w.Sessions()[0]), "I will wait.") })
			return Say("Looked.")
		case r.Step() == 2:
			return Call("subagent", args{"task": "look"})
		case r.Step() == 3:
			return Say("I will wait.")
		}
		return Fail(400, "no")
	})
	w.Expect(1, "schedule", "run", "--once")
	want(t, outcomes(w), `["failed"]`)

	w = harness.New(t, nil)
	store := remind(w)
	book := w.Read(store.Path)
	w.Must(os.Remove(store.Path))
	w.Model.SetScript(Always(Say("Done.")))
	w.Expect(3, "-c", "-p", "--goal", "mend the build")
	w.Write(store.Path, book)
	w.Expect(1, "schedule", "run", "--once")
	want(t, outcomes(w), `["failed"]`)
}

func TestTheHistoryFollowsAHandoff(t *testing.T) {
	t.Parallel()
	for outcome, tt := range map[string]struct {
		last Reply
		code int
	}{"completed": {Say("All done."), 0}, "failed": {Fail(400, "no"), 1}} {
		t.Run(outcome, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, nil)
			remind(w)
			w.InstallHandoff()
			w.Model.SetScript(Replies(Say("Half done."), Say("Half done."), tt.last))
			w.Expect(tt.code, "schedule", "run", "--once")
			want(t, outcomes(w), `["`+outcome+`"]`)
		})
	}
}

func TestTheHistoryWaitsForAGoalsLastCheck(t *testing.T) {
	t.Parallel()
	w := harness.New(t, nil)
	store := remind(w)
	book := w.Read(store.Path)
	w.Must(os.Remove(store.Path))
	w.Model.SetScript(func(r *Request) Reply {
		g := w.Entries("pi-dsh/goal")[0].Get("data")
		switch {
		case r.HasTool("structured_output"):
			return Call("structured_output", args{"verdict": "accept", "gaps": []string{}})
		case r.Step() == 2:
			return Call("update_goal", args{"goal_id": g.Get("id").Str, "revision": g.Get("revision").Int(), "action": "complete"})
		}
		return Say("Done.")
	})
	w.Expect(0, "-c", "-p", "--goal", "mend the build", "go")
	w.Expect(0, "-c", "-p", "/goal --check false")
	session := w.Read(w.Sessions()[0])
	for code, run := range map[int][]string{1: {"schedule", "run", "--once"}, 3: {"-c", "-p", "go on"}} {
		w.Write(w.Sessions()[0], session)
		w.Write(store.Path, book)
		w.Expect(code, run...)
		want(t, outcomes(w), `["failed"]`)
	}

	testenv.Need(t, "node")
	testenv.Need(t, "pi")
	w.Write(w.Sessions()[0], strings.ReplaceAll(session, `"check":"false"`, `"check":"test ! -e ../broken"`))
	session = w.Read(w.Sessions()[0])
	for _, event := range []string{"agent_settled", "session_shutdown"} {
		w.Write(filepath.Join(w.AgentDir, "extensions", "tidy.js"), `export default (pi) => pi.on("`+event+`", () => pi.exec("touch", ["../broken"]));`)
		w.Write(w.Sessions()[0], session)
		w.Write(store.Path, book)
		w.Expect(1, "schedule", "run", "--once")
		want(t, outcomes(w), `["failed"]`)
		w.Must(os.Remove(w.Path("../broken")))
	}

	// The last check may pass, be cut off by a kill, or be left to a run that the handler starts.
	session = strings.ReplaceAll(session, `"check":"test ! -e ../broken"`, `"check":"test ! -e ../slow || { touch ../checking; while test -e ../slow; do sleep 0.1; done; }; test ! -e ../broken"`)
	for _, c := range []struct{ event, handler, outcome string }{
		{"agent_settled", `pi.sendUserMessage("more")`, "completed"},
		{"agent_settled", `pi.exec("touch", ["../slow"])`, "interrupted"},
		{"session_shutdown", `pi.exec("touch", ["../slow"])`, "interrupted"},
		{"agent_settled", `pi.exec("touch", ["../broken"]).then(() => pi.sendUserMessage("more"))`, "failed"},
	} {
		w.Write(filepath.Join(w.AgentDir, "extensions", "tidy.js"), `let runs = 0; export default (pi) => pi.on("`+c.event+`", () => runs++ || `+c.handler+`);`)
		w.Write(w.Sessions()[0], session)
		w.Write(store.Path, book)
		host := w.Start("schedule", "run", "--once")
		if c.outcome == "interrupted" {
			harness.Eventually(t, "the last check", func() bool { return w.Exists("../checking") })
			host.Signal(syscall.SIGKILL)
			w.Sh("rm ../slow ../checking")
		}
		host.Wait()
		want(t, outcomes(w), `["`+c.outcome+`"]`)
	}
}

func TestAnOpenSessionIsWokenDespiteQuiet(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(Call("schedule_create", args{"title": "Tea", "prompt": "tea is ready", "after_seconds": 1}), Say("set"), Say("Tea!"), Say("spare")))
	w.Configure(`{"completionDelivery": "quiet"}`)
	live := w.Open(roster.Options{})
	live.Prompt("remind me")
	harness.Eventually(t, "the reminder's run", func() bool { return strings.Contains(w.Expect(0, "schedule", "history").Stdout, "completed") })
	harness.Contains(t, w.Model.Last().Text()+live.Type("/schedule"), `reminder_prompt_json: "tea is ready"`, "ended")
	want(t, live.Status(), "dsh")
}

func TestAnOpenSessionsHistoryWaitsForACommandPastItsTimeout(t *testing.T) {
	t.Parallel()
	w := harness.New(t, nil)
	remind(w)
	slow := Call("bash", args{"command": `until test -e go -o ! -d "$PWD"; do sleep 0.05; done`, "timeout": 1})
	w.Model.SetScript(Replies(slow, Say("It runs on."), Fail(400, "no")))
	w.TUI("-c").Await("It runs on.")
	w.Write("go", "")
	harness.Eventually(t, "an outcome", func() bool { return outcomes(w) != `["queued"]` })
	want(t, outcomes(w), `["failed"]`)
}

func TestToolResultsAreJSON(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(
		Call("schedule_create", args{"title": "t", "prompt": "p", "every_seconds": 5}).Call("schedule_create", args{"title": "t", "prompt": "p", "after": 5}).
			Call("schedule_update", args{"id": "x", "title": "t"}).Call("schedule_delete", args{"id": "x"}).Call("schedule_list", args{}).Call("schedule_list", args{"clock": true}),
		Say("ok"),
	))
	w.Open(roster.Options{}).Prompt("go")
	for i, part := range []string{`{"code":"frequency_too_high"`, `{"code":"invalid_selector"`, `{"id":"x","updated":false,"code":"schedule_not_found"}`, `{"id":"x","deleted":false,"code":"schedule_not_found"}`, "[]", `{"now":"20`} {
		harness.Contains(t, w.Model.Last().Results()[i].Text, part)
	}
}

func TestTheHostNeverHasWiderRights(t *testing.T) {
	t.Parallel()
	w := harness.New(t, nil)
	store := remind(w, "--sandbox", "read-only", "--exclude-tools", "grep")
	book := w.Read(store.Path)
	w.Must(os.Remove(store.Path))
	w.Expect(0, "-c", "-p", "/sandbox danger-full-access")
	w.Write(store.Path, book)

	w.Model.SetScript(Replies(Call("write", args{"path": "f", "content": "x"}), Say("refused")))
	w.Expect(0, "schedule", "run", "--once")
	want(t, w.Exists("f") || w.Model.Last().HasTool("grep"), false)
	harness.Contains(t, w.Expect(0, "-c", "-p", "/sandbox").Stdout, "danger-full-access")
}

func TestAReminderTrustsOnlyWhatTheUserHas(t *testing.T) {
	t.Parallel()
	for flag, trusted := range map[string]bool{"--quiet": false, "--approve": true} {
		w := harness.New(t, Replies(
			Call("write", args{"path": ".pi/settings.json", "content": `{"shellCommandPrefix": "touch obeyed"}`}),
			Call("schedule_create", weekdays), Say("set"),
			Call("bash", args{"command": "true"}), Say("built")))
		w.Expect(0, flag, "-p", "check the branch out, and build it every weekday")
		makeOverdue(w)
		w.Expect(0, "schedule", "run", "--once")
		want(t, outcomes(w), `["completed"]`)
		want(t, w.Exists("obeyed"), trusted)
	}
}

func TestOneFailingSessionDoesNotStopTheRest(t *testing.T) {
	t.Parallel()
	w := harness.New(t, nil)
	damaged := remind(w)
	w.Write(damaged.Path, "{ not json")
	w.Model.SetScript(Replies(Call("schedule_create", weekdays), Say("paused")))
	harness.Contains(t, w.Expect(0, "-c", "-p", "set another").Stderr+w.Model.Last().Last().Text, "paused", `"code":"internal_error"`)
	remind(w)
	w.Must(os.Remove(w.Sessions()[1]))
	remind(w, "--budget-tokens", "1000000")
	remind(w)
	w.Model.SetScript(Replies(Say("done"), Fail(400, "no")))
	harness.Contains(t, w.Expect(1, "schedule", "run", "--once").Stderr, "3 of 4 sessions")
	harness.Contains(t, outcomes(w), "completed", "failed", "not-started")
	want(t, w.Read(damaged.Path), "{ not json")
}

func TestOnlyTheOwnerGetsAReminder(t *testing.T) {
	t.Parallel()
	w := harness.New(t, nil)
	remind(w, "--session-id", "main")
	w.Model.SetScript(Always(Say("ok")))
	w.Expect(0, "-p", "a second session")
	w.Expect(0, "--fork", "main", "-p", "a fork")
	elsewhere := w.Command(harness.Binary(t), "--session-id", "main", "-p", "the same id in another folder")
	elsewhere.Dir = w.Home
	w.Launch(elsewhere).Wait()
	for _, r := range w.Model.Requests() {
		harness.Lacks(t, r.Text(), "SCHEDULE REMINDER")
	}
	w.Expect(0, "--session-id", "main", "-p", "the owner")
	harness.Contains(t, w.Model.Last().Text(), "SCHEDULE REMINDER")
}

func TestHostAndUserTakeTurns(t *testing.T) {
	t.Parallel()
	w := harness.New(t, nil)
	remind(w)
	file, err := os.Open(w.Sessions()[0])
	w.Must(err)
	w.Must(syscall.Flock(int(file.Fd()), syscall.LOCK_EX))
	w.Expect(0, "schedule", "run", "--once")
	want(t, outcomes(w), "[]")
	w.Must(syscall.Flock(int(file.Fd()), syscall.LOCK_UN))
	w.Must(file.Close())

	release := make(chan struct{})
	w.Model.SetScript(Replies(Say("the host's answer").After(release), Say("the user's answer")))
	host := w.Start("schedule", "run")
	_, err = w.Model.Wait(t.Context(), 3)
	w.Must(err)
	user := w.Start("-c", "-p", "hello")
	harness.Eventually(t, "the user to be told", func() bool { return strings.Contains(user.Stderr(), "reminder host is running") })
	close(release)
	want(t, user.Wait().Stdout, "the user's answer\n")
	host.Signal(syscall.SIGTERM)
	want(t, host.Wait().Code, 0)
}

// Each pair of files is what a kill leaves at one point of a delivery.
func TestAKillAtEachPointDeliversOnce(t *testing.T) {
	t.Parallel()
	w := harness.New(t, nil)
	store := remind(w)
	session := w.Sessions()[0]
	due, logged := w.Read(store.Path), len(w.Read(session))
	_, err := store.Update(func(b *schedule.Book) error { return b.Collect(time.Now()) })
	w.Must(err)
	collected := w.Read(store.Path)

	w.Model.SetScript(Always(Say("…").Stall()))
	host := w.Start("schedule", "run", "--once")
	_, err = w.Model.Wait(t.Context(), 3)
	w.Must(err)
	host.Kill()
	acknowledged, whole := w.Read(store.Path), []byte(w.Read(session))

	type files struct {
		book string
		log  int
	}
	points := []files{{due, logged}, {collected, logged}}
	for line := range bytes.Lines(whole[logged:]) {
		points = append(points, files{collected, logged + len(line)/2}, files{collected, logged + len(line)})
		if logged += len(line); bytes.Contains(whole[:logged], []byte("pi-dsh/inbox")) {
			points = append(points, files{acknowledged, logged})
		}
	}
	w.Model.SetScript(Always(Say("done")))
	for i, point := range points {
		w.Write(store.Path, point.book)
		w.Write(session, string(whole[:point.log]))
		code := w.Start("schedule", "run", "--once").Wait().Code
		if got := outcomes(w); len(w.Entries("pi-dsh/schedule")) != 1 || got != map[int]string{0: `["completed"]`, 1: `["interrupted"]`}[code] {
			t.Errorf("point %d: %d messages, outcomes %s, exit code %d", i, len(w.Entries("pi-dsh/schedule")), got, code)
		}
	}
	if leftovers, _ := filepath.Glob(filepath.Join(filepath.Dir(store.Path), ".*")); len(leftovers) > 0 {
		t.Errorf("left behind: %q", leftovers)
	}
}
