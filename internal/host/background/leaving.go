package background

import (
	"context"
	"errors"
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/extension"
	"github.com/pi-dsh/pi-dsh/internal/host"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/tools/goal"
	"github.com/pi-dsh/pi-dsh/tools/jobs"
	"github.com/pi-dsh/pi-dsh/tools/subagent"
)

var (
	errGoalLeftUnproved = api.NewError(api.CodeGoalUnmet, errors.New("the session's goal is not proved; /goal resume goes on with it, and /goal clear drops it"))
	errLeftUnanswered   = errors.New("the session's last run ended without an answer; a message goes on with it")
	errLeftWaiting      = errors.New("the session's last run ended before the work that it waited for; a message goes on with it")
)

// Session is the host as terminals have it. Its [api.GetVerdict] also covers what is only in the log.
func (s *Service) Session() api.Session { return remembering{s.host, s} }

type remembering struct {
	api.Session
	service *Service
}

func (r remembering) Do(ctx context.Context, request api.Request) (api.Reply, error) {
	if _, judges := request.(api.GetVerdict); !judges {
		return r.Session.Do(ctx, request)
	}
	rewound := r.service.wasRewound(ctx)
	reply, err := r.Session.Do(ctx, api.GetVerdict{WithoutLastRun: rewound})
	if err != nil || reply.Outcome.Failure != nil {
		return reply, err
	}
	if failure := storedFailure(r.service.session(), rewound); failure != nil {
		reply.Outcome = &api.Outcome{Status: api.Failed, Failure: api.NewError(api.CodeOf(failure), failure)}
	}
	return reply, nil
}

func (s *Service) wasRewound(ctx context.Context) bool {
	_ = s.events.CatchUp(ctx) // it fails only once the host has ended, when all have been heard
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.rewound
}

// storedFailure is how the session's last run failed, in whichever process. Only a detached
// run that was not killed has a recorded end, so any other is judged by what it has left.
func storedFailure(s *roster.Session, rewound bool) error {
	if outcome, ended := LastOutcome(s.Log()); ended {
		return outcome.Err()
	}
	if unsent := host.UnsentError(s.Log()); unsent != nil {
		return unsent
	}
	switch run, _ := s.LastOutcome(); {
	case !rewound && run != agent.Outcome{}:
		return nil // the conversation ends with this host's run, which it has judged
	case goal.Unproved(s.Log()):
		return errGoalLeftUnproved
	case lacksAnswer(s):
		return errLeftUnanswered
	case slices.ContainsFunc(s.Notices(), subagent.IsReport), s.Jobs != nil && jobs.OweResult(s.Jobs.List(), s.Notices()):
		return errLeftWaiting
	}
	return nil
}

// lacksAnswer reports whether the user's last message, a notice or the model's last call has no answer after it.
func lacksAnswer(s *roster.Session) bool {
	for e := s.Log().Leaf(); e != nil; e = e.Parent {
		if e.CustomType == extension.TypeEndedByTool {
			return false
		}
		if e.Role != api.RoleUser && e.Role != api.RoleAssistant && e.Type != session.TypeCustomMessage {
			continue
		}
		switch m, err := s.Log().Message(e); {
		case err != nil, m == nil, e.Role == api.RoleUser, agent.HoldsNotices(m):
			return true
		case e.Role == api.RoleAssistant:
			return m.Failed() || m.StopReason == llm.StopLength || len(m.ToolCalls()) > 0 ||
				s.Model() != nil && s.CheckReply(m, s.OfferedTools()) != nil
		}
	}
	return false
}
