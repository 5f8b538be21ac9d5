package secrets

import (
	"path/filepath"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
)

func TestKeysInURLsAndServerArgumentsAreMasked(t *testing.T) {
	t.Parallel()
	keys := []string{"tvly-Ab3dE6gH9jK2mN5pQ8sT1v", "ctx7sk-Zy9xW6vU3tS0rQ7pO4nM", "Qw3Er5Ty7Ui9Op1As3Df5Gh7", "Lk8Jh6Gf4Ds2Ap0Oi8Uy6Tr4", "Mn1Bv3Cx5Zl7Kj9Hg2Fd4Sa6", "Po9Iu7Yt5Re3Wq1Lk0Jh8Gf6"}
	w := newWorld(t, bash("cat ~/.pi/agent/mcp.json; echo $SEARCH_URL"), say("done"))
	w.Write(filepath.Join(w.AgentDir, "mcp.json"), `{"mcpServers": {
		"remote": {"enabled": false, "url": "https://search.invalid/mcp?profile=Team2Alpha7&searchApiKey=`+keys[0]+`"},
		"local": {"enabled": false, "command": "true", "args": ["-y", "docs-server@1.2.3", "--api-key", "`+keys[1]+`", "--token=`+keys[2]+`",
			"--header", "Authorization: Bearer `+keys[3]+`", "-e", "API_KEY=`+keys[4]+`"]}}}`)
	w.Env = append(w.Env, "SEARCH_URL=https://search.invalid/?api_key="+keys[5])
	w.Expect(0, "-p", "go")
	seen := w.Model.Last().Text()
	harness.Lacks(t, seen, keys...)
	harness.Contains(t, seen, "https://search.invalid/mcp?profile=Team2Alpha7&searchApiKey=[secret:", "docs-server@1.2.3", "?api_key=[secret:")
}
