package extension

import (
	"encoding/json"
	"sync"
)

// MCPServer is a server that an extension has registered. Config is an entry of mcp.json.
type MCPServer struct {
	Name      string          `json:"name"`
	Extension string          `json:"extensionPath"`
	Config    json.RawMessage `json:"config"`
}

// mcpServers passes the registered servers on to whoever connects them.
type mcpServers struct {
	mu      sync.Mutex // held while watch runs, so that it sees changes in order
	servers []MCPServer
	watch   func([]MCPServer)
}

func (m *mcpServers) set(registered []json.RawMessage) error {
	servers := make([]MCPServer, len(registered))
	for i, raw := range registered {
		if err := json.Unmarshal(raw, &servers[i]); err != nil {
			return err
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.servers = servers; m.watch != nil {
		m.watch(servers)
	}
	return nil
}

// WatchMCPServers calls watch with the registered servers, now and at each change. It replaces any earlier watcher.
func (h *Host) WatchMCPServers(watch func([]MCPServer)) {
	h.mcp.mu.Lock()
	defer h.mcp.mu.Unlock()
	h.mcp.watch = watch
	watch(h.mcp.servers)
}
