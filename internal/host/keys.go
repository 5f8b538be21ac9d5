package host

import (
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// promptKey ties a client's key to the message that its prompt became. It is linked to those before it.
type promptKey struct {
	Key       string `json:"key"`
	MessageID string `json:"messageId"`

	earlier *promptKey
}

var promptKeys = session.NewFold("pi-dsh/acp-prompt", session.InFile, func(earlier *promptKey, next promptKey) *promptKey {
	next.earlier = earlier
	return &next
})

func findKey(log *session.Log, key string) api.Reply {
	for known := promptKeys.Get(log); known != nil; known = known.earlier {
		if known.Key == key {
			return api.Reply{Entry: known.MessageID}
		}
	}
	return api.Reply{}
}
