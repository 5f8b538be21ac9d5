package config

// WebSearch says what web_search uses.
type WebSearch struct {
	UseProvider bool   `json:"useProvider" doc:"Whether the model's provider searches, if it can."`
	Service     string `json:"service" enum:"brave,tavily,searxng" doc:"The service that searches otherwise."`
	URL         string `json:"url" doc:"The service's address. Only searxng needs one."`
}
