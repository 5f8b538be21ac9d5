package subagents_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/pi-dsh/pi-dsh/subagents"
)

// journal is a host whose children shout their task. Its entries are all that
// it would have on disk: records, and the messages that the root has had.
type journal struct {
	mu      sync.Mutex
	entries []any
	full    bool
}

func (j *journal) add(entry any) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.full {
		return errors.New("the disk is full")
	}
	m, isMessage := entry.(subagents.Message)
	if !isMessage || !slices.ContainsFunc(only[subagents.Message](j.entries), func(had subagents.Message) bool { return had.Key == m.Key }) {
		j.entries = append(j.entries, entry)
	}
	return nil
}

func only[T any](entries []any) (kept []T) {
	for _, entry := range entries {
		if entry, ok := entry.(T); ok {
			kept = append(kept, entry)
		}
	}
	return kept
}

func (j *journal) Save(r subagents.Record) error      { return j.add(r) }
func (j *journal) Deliver(m subagents.Message) error  { return j.add(m) }
func (j *journal) Resolve(spec *subagents.Spec) error { spec.Cwd = "/"; return nil }
func (j *journal) Recall(r subagents.Record) (subagents.Progress, subagents.Result) {
	return r.Progress, subagents.Result{}
}
func (j *journal) CountMessage() (int, error) { return 0, errors.ErrUnsupported }
func (j *journal) Changed()                   {}
func (j *journal) Warn(err error)             { _ = j.add(err) }
func (j *journal) Open(context.Context, subagents.Record, string) (subagents.Worker, error) {
	return &shouter{}, nil
}

type shouter struct{ task string }

func (s *shouter) Deliver(m subagents.Message) error { s.task = m.Text; return nil }
func (s *shouter) Progress() subagents.Progress      { return subagents.Progress{} }
func (s *shouter) Close() subagents.Result           { return subagents.Result{Text: strings.ToUpper(s.task)} }
func (s *shouter) Wait(ctx context.Context) (bool, error) {
	if s.task == "hang" {
		<-ctx.Done()
	}
	return true, ctx.Err()
}

func (j *journal) tree() *subagents.Tree {
	return subagents.New(subagents.Options{Host: j, RootID: "root", MaxActive: 1, MaxDepth: 1})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func ExampleTree_Run() {
	tree := new(journal).tree()
	defer tree.Close()
	report, err := tree.Run(context.Background(), subagents.Spec{Task: "hello"})
	fmt.Println(report.Status, report.Text, err)
	// Output: completed HELLO <nil>
}

func TestACrashAfterAnyWriteLeavesOneTrueNoticeEach(t *testing.T) {
	whole := &journal{}
	tree := whole.tree()
	for _, task := range []string{"one", "two"} {
		r, err := tree.Start(t.Context(), subagents.Spec{Task: task})
		must(t, err)
		_, err = tree.Wait(t.Context(), r.ID)
		must(t, err)
	}
	for cut := range len(whole.entries) + 1 {
		j := &journal{entries: slices.Clone(whole.entries[:cut])}
		for range 2 {
			tree = j.tree()
			must(t, tree.Restore(only[subagents.Record](j.entries)))
		}
		notices, children := only[subagents.Message](j.entries), tree.List()
		if len(notices) != len(children) || len(children) != (cut+2)/3 {
			t.Fatalf("cut at %d: %d notices of %d children", cut, len(notices), len(children))
		}
		for i, r := range children {
			if told := notices[i].Report; told.State() != r.State() || told.Text != r.ResultText || r.Presence == subagents.Live {
				t.Errorf("cut at %d: told %+v of %+v", cut, told, r)
			}
		}
	}
}

func TestNoSlotLeaks(t *testing.T) {
	j := &journal{full: true}
	tree := j.tree()
	defer tree.Close()
	if _, err := tree.Start(t.Context(), subagents.Spec{Task: "unrecorded"}); err == nil {
		t.Error("a child started that could not be recorded")
	}
	j.full = false
	holder, err := tree.Start(t.Context(), subagents.Spec{Task: "hang"})
	must(t, err)
	if _, err := tree.Run(t.Context(), subagents.Spec{Task: "refused"}); !errors.Is(err, subagents.ErrCapacity) {
		t.Errorf("past the capacity: %v", err)
	}
	gone, cancel := context.WithCancel(t.Context())
	go cancel()
	if _, err := tree.Run(gone, subagents.Spec{Task: "gives up", Queue: true}); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled wait: %v", err)
	}
	var interrupt sync.WaitGroup
	interrupt.Go(func() { _, _ = tree.Interrupt(t.Context(), "", holder.ID) })
	if report, err := tree.Run(t.Context(), subagents.Spec{Task: "queued", Queue: true}); err != nil || report.Text != "QUEUED" {
		t.Errorf("the queued child gave %+v, %v", report, err)
	}
	interrupt.Wait()
}

func TestAStoredCatalogOpens(t *testing.T) {
	stored, err := os.ReadFile("testdata/catalog.json")
	must(t, err)
	var catalog []subagents.Record
	must(t, json.Unmarshal(stored, &catalog))
	j := &journal{}
	tree := j.tree()
	must(t, tree.Restore(catalog))
	for id, want := range map[string]string{"old": "completed from before activations were counted", "ann": "failed/host-exit ", "count": `completed {"n":3}`} {
		report, err := tree.Wait(t.Context(), id)
		if got := report.State() + " " + report.Text + string(report.Data); err != nil || got != want {
			t.Errorf("%s is %q, %v; want %q", id, got, err, want)
		}
	}
	if notices := only[subagents.Message](j.entries); len(notices) != 2 || notices[0].Key != "settled:ann:2" {
		t.Errorf("notices: %+v", notices)
	}
}
