package wire

import (
	"encoding/json"
	"maps"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/llm/codec"
	"github.com/pi-dsh/pi-dsh/internal/llm/responses"
)

// chatGPTPlan is the Responses protocol within the limits that OpenAI sets for a ChatGPT plan:
// https://developers.openai.com/siwc/token-sharing-open-source/preview-limitations
type chatGPTPlan struct{ responses.Protocol }

func (p chatGPTPlan) Envelope(r *codec.Request) (codec.Envelope, error) {
	envelope, err := p.Protocol.Envelope(r)
	if err != nil {
		return envelope, err
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(codec.Raw(envelope.Fields), &fields); err != nil {
		return envelope, err
	}
	maps.Copy(fields, envelope.Extra)
	for _, refused := range []string{
		"background", "conversation", "max_output_tokens", "max_tool_calls", "metadata", "moderation", "multi_agent", "prompt",
		"prompt_cache_options", "prompt_cache_retention", "safety_identifier", "temperature", "top_logprobs", "top_p", "truncation", "user",
	} {
		delete(fields, refused)
	}
	envelope.Fields, envelope.Extra = fields, nil
	if envelope.Lead != nil {
		envelope.Lead = struct {
			Role    string `json:"role"`
			Content string `json:"content"`
		}{"developer", r.System}
	}
	return envelope, nil
}

// AroundTools puts the tools in a namespace, as a plan demands. Calls that name none belong to "functions".
func (chatGPTPlan) AroundTools() (before, after string) {
	return `"tools":[{"type":"namespace","name":"functions","description":"","tools":`, "}]"
}

// addressAzure names the deployment in place of the model, and moves the key to Azure's own header.
func addressAzure(envelope *codec.Envelope, credentials config.Credentials) {
	if credentials.Deployment != "" {
		extra := map[string]json.RawMessage{"model": codec.Raw(credentials.Deployment)}
		maps.Copy(extra, envelope.Extra)
		envelope.Extra = extra
	}
	if envelope.Header.Get("Authorization") != "" {
		envelope.Header.Del("Authorization")
		envelope.Header.Set("Api-Key", credentials.APIKey)
	}
}
