package roster

import (
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/tools/files"
)

func (s *Session) filesPack() *agent.Pack {
	return s.whereFilesAre(files.New(s.Workspace(), s.Sandbox, &s.App.fileLocks))
}
