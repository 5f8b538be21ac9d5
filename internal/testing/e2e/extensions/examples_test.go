package extensions

import (
	"encoding/json"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

// comparing runs real Pi beside pi-dsh, which takes minutes.
func comparing() bool { return os.Getenv("PI_DSH_COMPARE") != "" }

// runnableExamples lists the entries of Pi's examples but gondolin, which needs a library that is not shipped.
func runnableExamples(t *testing.T) []string {
	t.Helper()
	entries, err := os.ReadDir(example(""))
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, e := range entries {
		if e.Name() != "README.md" && e.Name() != "gondolin" {
			names = append(names, e.Name())
		}
	}
	if len(names) != 77 {
		t.Fatalf("the pi on PATH has %d runnable examples; Pi 1.10.0 has 77", len(names))
	}
	return names
}

func TestAllExamplesLoadTogether(t *testing.T) {
	t.Parallel()
	w := newWorld(t, say("done"))
	// As in Pi, a folder with prompts/ counts as a package, whose index.ts must be named.
	flags := []string{"--no-builtin-tools", "-p", "go", "-e", example("subagent/index.ts")}
	for _, name := range runnableExamples(t) {
		flags = append(flags, "-e", example(name))
	}
	harness.Lacks(t, w.Expect(0, flags...).Stderr, "not loaded", "quarantined")
	want := strings.Fields(`bash deploy_and_exit echo_session edit find finish_and_exit grep hello ls parse_duration question questionnaire
		read reload_runtime rg structured_output subagent tic_tac_toe tic_tac_toe_see_board todo write`)
	if got := slices.Sorted(slices.Values(w.Model.Last().ToolNames())); !slices.Equal(got, want) {
		t.Errorf("declared %v", got)
	}
}

func TestAMissingLibraryIsNamed(t *testing.T) {
	t.Parallel()
	if exit := newWorld(t).Run("-e", example("gondolin"), "-p", "go"); exit.Code == 0 || !strings.Contains(exit.Stderr, "@earendil-works/gondolin") {
		t.Errorf("%+v", exit)
	}
}

// run runs pi-dsh, or Pi, to its end.
func run(w *harness.World, program string, flags ...string) harness.Exit {
	w.T.Helper()
	if program == "pi-dsh" {
		return w.Expect(0, flags...)
	}
	exit := w.Launch(w.Command(program, flags...)).Wait()
	if exit.Code != 0 {
		w.T.Fatalf("%s exited %d: %s", program, exit.Code, exit.Stderr)
	}
	return exit
}

// declaredTools gives the request's tools as plain data, by name.
func declaredTools(w *harness.World) map[string]any {
	tools := map[string]any{}
	for _, tool := range w.Model.Last().Get("tools.#.function").Array() {
		var parameters any
		w.Must(json.Unmarshal([]byte(tool.Get("parameters").Raw), &parameters))
		tools[tool.Get("name").Str] = []any{tool.Get("description").Str, parameters}
	}
	return tools
}

func TestEachExampleDeclaresWhatItDoesInPi(t *testing.T) {
	if !comparing() {
		t.Skip("set PI_DSH_COMPARE=1 to run each example in Pi too")
	}
	newWorld(t)
	for _, name := range runnableExamples(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, modeltest.Always(say("done")))
			w.Write(".pi/keep", "")
			flags := []string{"--no-builtin-tools", "--no-extensions", "-e", example(name), "-p", "go"}
			run(w, "pi", flags...)
			theirs := declaredTools(w)
			run(w, "pi-dsh", flags...)
			if ours := declaredTools(w); !reflect.DeepEqual(ours, theirs) {
				t.Errorf("pi-dsh declares\n%v\nPi declares\n%v", ours, theirs)
			}
		})
	}
}
