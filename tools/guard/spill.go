package guard

import (
	"context"
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/tools/internal/spill"
)

// Spill keeps each result that the model reads under maxTokens, and saves the
// whole in a file. The exempt tools page their own output: they are how that file is read.
func Spill(a *agent.Agent, maxTokens int, exempt ...string) *agent.Pack {
	folder := spill.For(a.StateDir(), a.Log().Header())
	return &agent.Pack{Name: "spill", Hooks: agent.Hooks{
		AfterCall: func(_ context.Context, call *agent.Call, result *agent.Result) {
			if !call.FromModel || result.Content.EstimateTokens() <= maxTokens {
				return
			}
			if slices.Contains(exempt, call.Name) && call.Tool != nil && !call.Tool.Foreign {
				return
			}
			short, err := folder.Content(call.ID, result.Content, maxTokens*llm.CharsPerToken, 50)
			if err != nil {
				a.Warn("a large result of %s stays whole, because it could not be saved: %v", call.Name, err)
				return
			}
			result.Content = llm.Text(short)
		},
	}}
}
