package config

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// localURL turns what people put in OLLAMA_HOST or LLAMA_BASE_URL into an API root.
func localURL(setting, usual string) string {
	address := cmp.Or(strings.TrimSpace(setting), usual)
	if !strings.Contains(address, "://") {
		if _, _, err := net.SplitHostPort(address); err != nil {
			if parsed, err := url.Parse(usual); err == nil {
				address = net.JoinHostPort(address, parsed.Port())
			}
		}
		address = "http://" + address
	}
	return strings.TrimSuffix(strings.TrimRight(address, "/"), "/v1") + "/v1"
}

// servedModels asks a local server what it has. One that is down has nothing.
func servedModels(baseURL, key string) []Model {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, baseURL+"/models", nil)
	if err != nil {
		return nil
	}
	if key != "" {
		request.Header.Set("Authorization", "Bearer "+key)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil
	}
	defer func() { _ = response.Body.Close() }()
	var list struct {
		Data []struct {
			ID   string `json:"id"`
			Meta struct {
				Context int `json:"n_ctx"`
			} `json:"meta"`
		} `json:"data"`
	}
	if json.NewDecoder(io.LimitReader(response.Body, MaxFileBytes)).Decode(&list) != nil {
		return nil
	}
	var models []Model
	for _, served := range list.Data {
		models = append(models, Model{ID: served.ID, ContextWindow: served.Meta.Context, Cost: &Price{}})
	}
	return models
}
