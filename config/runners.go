package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The types of runner.
const (
	KubernetesRunner = "kubernetes"
	CommandRunner    = "command"
)

// Runner is a place where children's files and commands can go. Load fills in the defaults.
type Runner struct {
	Type         string            `json:"type" enum:"kubernetes,command" doc:"A Job for each child, or a command that gives a shell."`
	MaxParallel  int               `json:"maxParallel" min:"1" doc:"The most children on it at once; 8 by default."`
	Env          map[string]string `json:"env" doc:"Variables for commands there: a text with $VARIABLES of this machine, or a !command."`
	Worker       string            `json:"worker" doc:"The pi-dsh to copy there, if this machine's own cannot run there."`
	StartTimeout Millis            `json:"startTimeoutMs" min:"1" doc:"How long a machine may take to start; ten minutes by default."`

	Command    Command `json:"command" doc:"The words before bash, such as ssh and a host."`
	Dir        string  `json:"dir" doc:"The folder there that takes the workspaces; by default in the cache folder."`
	Disposable bool    `json:"disposable" doc:"Whether the command gives a throwaway container, which then counts as the sandbox."`

	Image        string                     `json:"image" doc:"The pods' image, with bash and git."`
	Namespace    string                     `json:"namespace" doc:"The Jobs' namespace; by default kubectl's."`
	Context      string                     `json:"context" doc:"The kubeconfig context; by default the current one."`
	PodSpec      map[string]json.RawMessage `json:"podSpec" doc:"Merged into each pod's spec, whose container is named worker."`
	Deadline     Millis                     `json:"deadlineMs" min:"1000" doc:"How long a Job may live; six hours by default."`
	QueueTimeout Millis                     `json:"queueTimeoutMs" min:"1" doc:"How long a pod waits for room that none of the runner's own pods will free; 15000 by default."`
}

// completeRunners fills in the defaults, and says what is wrong with the entries.
func completeRunners(source string, runners map[string]Runner) (problems []string) {
	for _, name := range slices.Sorted(maps.Keys(runners)) {
		r := runners[name]
		refuse := func(key, rule string) {
			problems = append(problems, fmt.Sprintf("%s: %q %s", source, "runners."+name+key, rule))
		}
		switch {
		case strings.TrimSpace(name) == "":
			refuse("", "needs a name")
		case r.Type == "":
			refuse(".type", "must be one of kubernetes, command")
		case r.Type == KubernetesRunner && strings.TrimSpace(r.Image) == "":
			refuse(".image", `must name an image, such as "golang:1.26"`)
		case r.Type == KubernetesRunner && (r.Command != nil || r.Dir != ""):
			refuse("", "is a kubernetes runner, which takes no command or dir")
		case r.Type == CommandRunner && (len(r.Command) == 0 || r.Command[0] == ""):
			refuse(".command", `must list the words that give a shell, such as ["ssh", "big-box"]`)
		case r.Type == CommandRunner && (r.Image+r.Namespace+r.Context != "" || r.PodSpec != nil):
			refuse("", "is a command runner, which takes no image, namespace, context or podSpec")
		}
		r.MaxParallel = cmp.Or(r.MaxParallel, 8)
		r.StartTimeout, r.QueueTimeout, r.Deadline = cmp.Or(r.StartTimeout, 600_000), cmp.Or(r.QueueTimeout, 15_000), cmp.Or(r.Deadline, 6*3600_000)
		runners[name] = r
	}
	return problems
}
