package main

import (
	"fmt"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

const (
	ours     = "pi-dsh"
	pi       = "pi"
	codex    = "codex"
	opencode = "opencode"
	floor    = "floor"
	// before is another build of pi-dsh, which takes part only if --program names it.
	before = "before"
	// cat is no agent: it is the least that reading a command's output can cost.
	cat = "cat"

	// window is too large to fill, so that no program saves work by dropping history.
	window = 100_000_000
)

// contender is how one program is set up and driven.
type contender struct {
	name   string
	source string // the package to build; without one the program is found on PATH
	env    []string
	// files returns the settings, by path under the home, that name the model and keep the program off the network.
	files func(model *modeltest.Server, workspace string) map[string]string
	// print returns the arguments, before the prompt, of a run without a terminal.
	print func(*modeltest.Server) []string
	shell func(command string) modeltest.Reply
	// editor is text that the first screen with an editor shows; empty without a TUI.
	editor string
}

func allContenders() []*contender {
	piEnv := []string{"PI_OFFLINE=1", "PI_TELEMETRY=0", "PI_SKIP_VERSION_CHECK=1"}
	return []*contender{
		{name: ours, source: "cmd/pi-dsh", env: piEnv, files: piFiles, print: fixed("-p"), shell: bash, editor: "────"},
		{name: before, env: piEnv, files: piFiles, print: fixed("-p"), shell: bash, editor: "────"},
		{name: pi, env: piEnv, files: piFiles, print: fixed("-p"), shell: bash, editor: "────"},
		{name: codex, env: []string{"SCRIPTED_KEY=" + modeltest.APIKey}, files: codexFiles, print: fixed("exec", "--skip-git-repo-check"), shell: execCommand, editor: "›"},
		{name: opencode, files: opencodeFiles, print: fixed("run", "--title", "bench"), shell: bash, editor: "Ask anything", env: []string{
			"OPENCODE_DISABLE_AUTOUPDATE=1", "OPENCODE_DISABLE_MODELS_FETCH=1", "OPENCODE_DISABLE_DEFAULT_PLUGINS=1",
			"OPENCODE_DISABLE_LSP_DOWNLOAD=1", "OPENCODE_PURE=1", "npm_config_offline=true",
		}},
		{
			name: floor, source: "internal/testing/bench/floor", shell: bash, files: noFiles,
			print: func(model *modeltest.Server) []string { return []string{model.BaseURL(config.APIOpenAICompletions)} },
		},
		{name: cat, files: noFiles},
	}
}

func noFiles(*modeltest.Server, string) map[string]string { return nil }

func fixed(args ...string) func(*modeltest.Server) []string {
	return func(*modeltest.Server) []string { return args }
}

func bash(command string) modeltest.Reply {
	return modeltest.Call("bash", map[string]string{"command": command, "description": "Read the notes"})
}

// execCommand asks for what the others do unasked: no login shell, and a wait for the end.
func execCommand(command string) modeltest.Reply {
	return modeltest.Call("exec_command", map[string]any{"cmd": command, "login": false, "yield_time_ms": 30_000})
}

func piFiles(model *modeltest.Server, _ string) map[string]string {
	return map[string]string{
		".pi/agent/models.json":   string(model.ModelsJSON(func(m *config.Model) { m.ContextWindow = window })),
		".pi/agent/settings.json": `{"defaultProvider":"scripted","defaultModel":"model"}`,
		// Pi never prunes, so pi-dsh must send as much.
		".pi/agent/pi-dsh.json": `{"pruneThresholdChars":100000000}`,
	}
}

func codexFiles(model *modeltest.Server, workspace string) map[string]string {
	return map[string]string{".codex/config.toml": fmt.Sprintf(`model_provider = "scripted"
model = "model"
model_context_window = %d
model_auto_compact_token_limit = %[1]d
sandbox_mode = "danger-full-access"
approval_policy = "never"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
tui.show_tooltips = false
features = { plugins = false, apps = false }
[model_providers.scripted]
name = "scripted"
env_key = "SCRIPTED_KEY"
base_url = %q
[projects.%q]
trust_level = "trusted"
`, window, model.BaseURL(config.APIOpenAIResponses), workspace)}
}

func opencodeFiles(model *modeltest.Server, _ string) map[string]string {
	return map[string]string{".config/opencode/opencode.json": fmt.Sprintf(`{
	"model": "scripted/model", "share": "disabled", "autoupdate": false, "enabled_providers": ["scripted"],
	"compaction": {"auto": false, "prune": false},
	"provider": {"scripted": {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": %q, "apiKey": %q}, "models": {"model": {}}}}
}`, model.BaseURL(config.APIOpenAICompletions), modeltest.APIKey)}
}
