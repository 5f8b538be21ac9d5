package harness

import (
	"path/filepath"

	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

// InstallHandoff adds an extension that moves the work to a new session once a run has settled on "Half done".
func (w *World) InstallHandoff() {
	w.T.Helper()
	testenv.Need(w.T, "node")
	testenv.Need(w.T, "pi")
	w.Write(filepath.Join(w.AgentDir, "extensions", "handoff.js"), `export default (pi) => {
		pi.registerCommand("handoff", { handler: (_, ctx) => ctx.newSession({ withSession: (next) => { next.sendUserMessage("the rest"); } }) });
		pi.on("agent_settled", (_, ctx) => {
			if (JSON.stringify(ctx.sessionManager.getBranch()).includes("Half done")) pi.sendUserMessage("/handoff", { expandPromptTemplates: true });
		});
	};`)
}
