package codec

import (
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// normalEnds are the labels, folded, with which servers say that the model ended its reply by itself.
var normalEnds = []string{
	"stop", "end", "endturn", "endofturn", "normal", "done", "complete", "completed", "finish", "finished", "success", "succeeded",
	"eos", "eostoken", "eosfound", "eog", "eogtoken", "eot", "endoftext", "endofsequence",
	"stopsequence", "stopword", "stopstringfound", "stoptrigger", "stopcriteriamet",
}

// StopUnlessRefused is [Reply.StopAs] for protocols that label a refusal as a success, and give it a field of its own.
func (r *Reply) StopUnlessRefused(label, refusal string) {
	if Blank(refusal) {
		r.StopAs(label, "")
	} else {
		r.StopAs("refusal", refusal)
	}
}

// StopAs reads a finish label. Gateways pass on any provider's labels, so all protocols share them.
// One that is not known ends nothing: it may be a placeholder, such as "null", on an early chunk.
func (r *Reply) StopAs(label, explanation string) {
	folded := llm.FoldLabel(label)
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(folded, word) })
	}
	message := strings.TrimSuffix("the provider ended the reply with "+label+": "+explanation, ": ")
	switch {
	case llm.IsCallLabel(label), slices.Contains(normalEnds, folded):
		// A gateway may add a label of its own, which must hide neither a limit nor a call.
		if !r.Stopped() || r.Message.StopReason != llm.StopLength && llm.IsCallLabel(label) {
			r.Stop(llm.StopDone, label)
		}
	case has("context"):
		r.failAs(llm.Overflow, label, message)
	case has("length", "max", "tokenlimit", "continuation"):
		r.Stop(llm.StopLength, label)
	case has("malformed"): // the model's slip, even where a filter caught it
		r.failAs(llm.Transient, label, message)
	case has("filter", "refus", "safety", "sensitive", "block", "prohibited", "recitation", "spii", "language", "signature", "guardrail", "armor",
		"toxic", "moderat", "escalation"):
		r.failAs(llm.Rejected, label, message)
	case has("error", "unexpected", "insufficient", "abort", "cancel", "fail", "timeout", "incomplete", "other", "toomany", "repetition", "truncat", "pause",
		"limit", "interrupt", "inprogress", "overload", "unload", "userstop", "compaction"):
		r.failAs(llm.Transient, label, message)
	default:
		if label != "" {
			r.UnknownLabel = strings.Clone(label)
		}
		return
	}
	r.unlabelled = false
}

func (r *Reply) failAs(kind llm.ErrorKind, label, message string) {
	r.Stop(llm.StopError, label)
	r.Fail(kind, message)
}
