package modeltest

import (
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/pi-dsh/pi-dsh/config"
)

// What [Server.ModelsJSON] declares.
const (
	ModelID      = "model"
	OtherModelID = "other"
	APIKey       = "scripted-secret-key"
	// Route names the model that speaks openai-completions; [RouteOf] names the others.
	Route = "scripted/" + ModelID
)

// APIs lists the protocols that the server speaks.
func APIs() []string {
	return []string{config.APIOpenAICompletions, config.APIAnthropicMessages, config.APIOpenAIResponses, config.APIGoogle}
}

// Provider names the scripted provider of a protocol.
func Provider(api string) string {
	if api == config.APIOpenAICompletions {
		return "scripted"
	}
	return "scripted-" + api
}

// RouteOf is the value of --model for a protocol.
func RouteOf(api string) string { return Provider(api) + "/" + ModelID }

// BaseURL is where a client of a protocol is pointed.
func (s *Server) BaseURL(api string) string {
	switch api {
	case config.APIAnthropicMessages:
		return s.URL
	case config.APIGoogle:
		return s.URL + "/v1beta"
	}
	return s.URL + "/v1"
}

const hostRoute = "/as/"

// HostURL is a base URL, for any protocol, at which the server also keeps the
// rules of one provider, named as in Pi. "gateway" is a company's proxy, which
// passes each request on to its model's maker.
func (s *Server) HostURL(provider string) string { return s.URL + hostRoute + provider }

// Model describes the scripted model of a protocol: it reasons, sees images and has a price.
func (s *Server) Model(api string) *config.Model {
	return &config.Model{
		Provider: Provider(api), ID: ModelID, Name: ModelID, API: api, BaseURL: s.BaseURL(api),
		Reasoning: true, Input: []string{"text", "image"}, ContextWindow: 1_000_000, MaxTokens: 32_000,
		Cost: &config.Price{Input: 2, Output: 10, CacheRead: 0.2, CacheWrite: 2.5},
	}
}

// ModelsJSON is a models.json, for Pi or pi-dsh, with a provider for each
// protocol and two models in each. The edits apply to every model.
func (s *Server) ModelsJSON(edits ...func(*config.Model)) []byte {
	providers := map[string]json.RawMessage{}
	for _, api := range APIs() {
		models := []*config.Model{s.Model(api), s.Model(api)}
		models[1].ID, models[1].Name = OtherModelID, OtherModelID
		for _, edit := range edits {
			edit(models[0])
			edit(models[1])
		}
		providers[Provider(api)] = fillRaw(`{"baseUrl":%s,"api":%s,"apiKey":%s,"models":%s}`, s.BaseURL(api), api, APIKey, models)
	}
	return fillRaw(`{"providers":%s}`, providers)
}

// WriteModels saves [Server.ModelsJSON] in an agent folder, which it makes if need be.
func (s *Server) WriteModels(agentDir string, edits ...func(*config.Model)) error {
	if err := os.MkdirAll(agentDir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(agentDir, "models.json"), s.ModelsJSON(edits...), 0o600)
}
