package runner

import (
	"context"
	"maps"
	"sync"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/workspace/worker"
)

// reads follows which forwarded calls the model has the results of. The worker has no log,
// and must not let a file be replaced on the strength of a read that is gone, or is yet to be seen.
type reads struct {
	mu sync.Mutex
	// origins holds, by stream, the id of the model's call that led to it.
	origins map[string]string
	kept    worker.Kept
	// unseen holds the streams of the model's own calls since its last request.
	unseen []string
}

func (r *reads) add(stream string, call *agent.Call) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.origins == nil {
		r.origins = map[string]string{}
	}
	r.origins[stream] = call.OriginID()
	if call.FromModel {
		r.unseen = append(r.unseen, stream)
	}
}

func (r *reads) current() (_ worker.Kept, unseen []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.kept, r.unseen
}

func (r *reads) followContext(_ context.Context, req *agent.Request) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unseen = nil
	log := req.Agent.Log()
	reshaped := log.Reshaped()
	if reshaped == nil || reshaped.ID == r.kept.Entry {
		return nil
	}
	intact := log.IntactResults()
	maps.DeleteFunc(r.origins, func(_, id string) bool { return !intact[id] })
	r.kept = worker.Kept{Entry: reshaped.ID, Calls: map[string]bool{}}
	for stream := range r.origins {
		r.kept.Calls[stream] = true
	}
	return nil
}
