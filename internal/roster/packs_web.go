package roster

import (
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/tools/web"
)

func (s *Session) webPack() *agent.Pack {
	return web.Pack(s.Agent, web.Options{Search: s.Config().WebSearch, AllowPrivate: s.Config().WebFetchAllowPrivate, UserAgent: "pi-dsh/" + s.App.Options.Version})
}
