package codec

import (
	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// Count sets n to the first of the paths that holds a number, if any does.
func Count(n *int, usage gjson.Result, paths ...string) {
	for _, path := range paths {
		if value := usage.Get(path); value.Type == gjson.Number {
			*n = int(min(max(value.Num, 0), 1<<31))
			return
		}
	}
}

// CountPrompt sets the uncached input from a count that includes the cached tokens.
func (r *Reply) CountPrompt(usage gjson.Result, path string) {
	prompt := r.Usage.Prompt()
	if Count(&prompt, usage, path); usage.Get(path).Exists() {
		r.Usage.Input = max(prompt-r.Usage.CacheRead-r.Usage.CacheWrite, 0)
	}
}

// Bill takes the cost that OpenRouter reports, which is exact where a price list is an estimate.
func (r *Reply) Bill(usage gjson.Result) {
	cost := usage.Get("cost")
	if cost.Type != gjson.Number || !r.IsOpenRouter() {
		return
	}
	if usage.Get("is_byok").Bool() {
		cost.Num += usage.Get("cost_details.upstream_inference_cost").Num
	}
	if cost.Num >= 0 && cost.Num < 1e6 {
		r.billed = &cost.Num
	}
}

// priced returns the usage so far with its total and cost.
func (r *Reply) priced() llm.Usage {
	u := r.Usage
	u.TotalTokens = u.Tokens()
	if p := r.Price; p != nil {
		rate := p.For(u.Prompt())
		dollars := func(tokens int, perMillion float64) float64 { return float64(tokens) * perMillion / 1e6 }
		hourLong := min(u.CacheWrite1h, u.CacheWrite) // billed at twice the input price
		u.Cost = llm.Cost{
			Input: dollars(u.Input, rate.Input), Output: dollars(u.Output, rate.Output), CacheRead: dollars(u.CacheRead, rate.CacheRead),
			CacheWrite: dollars(u.CacheWrite-hourLong, rate.CacheWrite) + dollars(hourLong, 2*rate.Input),
		}
		u.Cost.Total = u.Cost.Input + u.Cost.Output + u.Cost.CacheRead + u.Cost.CacheWrite
	}
	if r.billed != nil {
		u.Cost.Total = *r.billed
	}
	return u
}
