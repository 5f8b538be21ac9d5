package acp

import "github.com/pi-dsh/pi-dsh/internal/api"

func readServers(servers []mcpServer) ([]api.MCPServer, error) {
	var read []api.MCPServer
	for _, s := range servers {
		switch {
		case s.Name != "" && s.Type == "http" && s.URL != "":
			read = append(read, api.MCPServer{Name: s.Name, URL: s.URL, Headers: byName(s.Headers)})
		case s.Name != "" && (s.Type == "" || s.Type == "stdio") && s.Command != "":
			read = append(read, api.MCPServer{Name: s.Name, Command: s.Command, Args: s.Args, Env: byName(s.Env)})
		default:
			return nil, invalid("MCP server %q needs a name, and either a command or the type http and a url", s.Name)
		}
	}
	return read, nil
}

func byName(pairs []nameValue) map[string]string {
	values := make(map[string]string, len(pairs))
	for _, pair := range pairs {
		values[pair.Name] = pair.Value
	}
	return values
}
