package wire

import (
	"encoding/json"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/mutants"
)

// Any bytes give an error, or a reply that can be stored and that a strict provider takes back.
func FuzzStream(f *testing.F) {
	var chats []*chat
	for i, api := range modeltest.APIs() {
		c := newChat(f, api, modeltest.Say("text").Think("hm").Call("bash", `{"a":1}`).Call("bash", `{"b":2}`))
		var genuine []string
		c.Taps.Event = func(data []byte) { genuine = append(genuine, string(data)) }
		c.step()
		c.Taps.Event = nil
		chats = append(chats, c)
		f.Add(uint8(i), events(genuine...).Raw)
		f.Add(uint8(i), events(genuine[:len(genuine)/2]...).Raw)
		for _, damaged := range mutants.Of(100, genuine...) {
			f.Add(uint8(i), events(damaged...).Raw)
		}
	}
	f.Fuzz(func(t *testing.T, api uint8, stream string) {
		c := chats[int(api)%len(chats)]
		c.t, c.Messages, c.Model.ID = t, c.Messages[:1], modeltest.ModelID
		c.server.SetScript(modeltest.Always(modeltest.Reply{Raw: stream + "\n"}))
		reply, err := c.try()
		if stored, storeErr := json.Marshal(reply); storeErr != nil || json.Unmarshal(stored, new(llm.Message)) != nil {
			t.Fatalf("the reply cannot be stored: %+v", reply)
		}
		if reply.Failed() != (err != nil) {
			t.Fatalf("the reply is marked %s, but the error is %v", reply.StopReason, err)
		}
		if err != nil {
			return
		}
		c.step()
		c.Model.ID = modeltest.OtherModelID // which has no claim on mangled reasoning
		c.server.SetScript(modeltest.Always(modeltest.Say("ok")))
		c.step()
	})
}
