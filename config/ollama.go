package config

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// APIOllama is Ollama's own protocol, which Pi does not speak.
const APIOllama = "ollama-chat"

const (
	ollamaID   = "ollama"
	ollamaPort = "11434"
	// ollamaWindow is asked for when nothing else sets one. Ollama's own default, 4,096 tokens on
	// most machines, does not hold the first request; much more would not fit a laptop's memory.
	ollamaWindow = 32768
)

// ollamaModel is the answer of /api/show.
type ollamaModel struct {
	Capabilities []string `json:"capabilities"`
	// Parameters are the PARAMETER lines of its Modelfile.
	Parameters string `json:"parameters"`
	// RemoteHost is set for a model that runs in Ollama's cloud.
	RemoteHost string `json:"remote_host"`
	Details    struct {
		Family string `json:"family"`
	} `json:"details"`
	Info map[string]any `json:"model_info"`
}

// trainedWindow is the most that the model can be given, or zero if it is not known.
func (o *ollamaModel) trainedWindow() int {
	tokens, _ := o.Info[fmt.Sprint(o.Info["general.architecture"], ".context_length")].(float64)
	return int(tokens)
}

func (o *ollamaModel) modelfileWindow() (tokens int) {
	for line := range strings.Lines(o.Parameters) {
		if words := strings.Fields(line); len(words) == 2 && words[0] == "num_ctx" {
			tokens, _ = strconv.Atoi(words[1])
		}
	}
	return tokens
}

// measureOllama moves a model to Ollama's own protocol, and chooses the window that each request
// will ask for. If the server does not describe the model, a protocol that the user named is kept.
func (p *provider) measureOllama(m Model, server localServer, stated gjson.Result) *Model {
	var shown ollamaModel
	answered := server.ask("/api/show", map[string]string{"model": m.ID}, &shown) && (shown.Info != nil || shown.Capabilities != nil)
	if !answered && m.API != APIOllama && p.entry.API+stated.Get("api").Str != "" {
		return &m
	}
	m.API, m.BaseURL = APIOllama, server.root
	if shown.Capabilities != nil {
		m.takeCapabilities(&shown, stated)
	}

	fromEnvironment, _ := strconv.Atoi(strings.TrimSpace(os.Getenv("OLLAMA_CONTEXT_LENGTH")))
	window := cmp.Or(max(int(stated.Get("contextWindow").Int()), 0), max(shown.modelfileWindow(), 0), max(fromEnvironment, 0))
	trained := shown.trainedWindow()
	if window == 0 && (shown.RemoteHost != "" || hostOf(server.root) == "ollama.com") {
		window = trained
	}
	window = cmp.Or(window, ollamaWindow)
	if trained > 0 && window >= trained {
		m.setWindow(trained, "that is the most that this model takes, so choose one with a larger window")
	} else {
		m.setWindow(window, fmt.Sprintf(`to enlarge it, set "contextWindow" for %s in models.json`, m.ID))
	}
	return &m
}

// takeCapabilities goes by the server, which refuses a request for thinking that the model cannot do.
func (m *Model) takeCapabilities(shown *ollamaModel, stated gjson.Result) {
	can := func(capability string) bool { return slices.Contains(shown.Capabilities, capability) }
	m.embedsOnly = can("embedding") && !can("completion")
	m.Reasoning = can("thinking") && stated.Get("reasoning").Type != gjson.False
	if !stated.Get("input").Exists() {
		m.Input = []string{"text"}
		if can("vision") {
			m.Input = append(m.Input, "image")
		}
	}
	if stated.Get("thinkingLevelMap").Exists() {
		return
	}
	// GPT-OSS takes a level and always thinks; other models only think or do not.
	hasLevels := shown.Details.Family == "gptoss"
	m.Compat.SupportsReasoningEffort = cmp.Or(m.Compat.SupportsReasoningEffort, &hasLevels)
	switch {
	case hasLevels:
		m.ThinkingLevelMap = map[ThinkingLevel]*string{ThinkingOff: nil, ThinkingMinimal: nil}
	case *m.Compat.SupportsReasoningEffort:
		m.ThinkingLevelMap = map[ThinkingLevel]*string{ThinkingMinimal: nil}
	default:
		m.ThinkingLevelMap = map[ThinkingLevel]*string{ThinkingMinimal: nil, ThinkingLow: nil, ThinkingHigh: nil}
	}
}
