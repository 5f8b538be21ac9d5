package rpc

import (
	"context"
	"encoding/json"

	"github.com/pi-dsh/pi-dsh/internal/api"
)

// handler carries out a command and returns the response's data, if it has any.
type handler func(*server, context.Context, *call) (any, error)

func handlers() map[string]handler {
	return map[string]handler{
		"prompt":      (*server).prompt,
		"steer":       (*server).enqueue,
		"follow_up":   (*server).enqueue,
		"abort":       (*server).abort,
		"abort_retry": (*server).abortRetry,
		"clear_queue": (*server).clearQueue,
		"bash":        (*server).bash,
		"abort_bash":  (*server).abortBash,

		"get_available_models":          (*server).models,
		"set_model":                     (*server).setModel,
		"cycle_model":                   (*server).cycleModel,
		"get_available_thinking_levels": (*server).thinkingLevels,
		"set_thinking_level":            (*server).setThinking,
		"cycle_thinking_level":          (*server).cycleThinking,
		"set_steering_mode":             setMode(api.SteerAll),
		"set_follow_up_mode":            setMode(api.FollowUpAll),
		"set_auto_compaction":           setEnabled(api.AutoCompaction),
		"set_auto_retry":                setEnabled(api.AutoRetry),

		"new_session":      (*server).newSession,
		"switch_session":   (*server).switchSession,
		"fork":             (*server).fork,
		"clone":            (*server).clone,
		"compact":          (*server).compact,
		"set_session_name": (*server).setName,
		"export_html":      (*server).export,

		"get_state":               (*server).state,
		"get_commands":            (*server).slashCommands,
		"get_messages":            (*server).messages,
		"get_last_assistant_text": (*server).lastText,
		"get_session_stats":       (*server).stats,
		"get_entries":             (*server).entries,
		"get_tree":                (*server).tree,
		"get_fork_messages":       (*server).forkMessages,
	}
}

// null is data that is there but empty, unlike nil.
var null = json.RawMessage("null")

// field is an object with one member.
func field[T any](name string, value T) map[string]T { return map[string]T{name: value} }

// list is written as [] when it is empty.
func list[T any](items []T) []T { return append([]T{}, items...) }

// do carries out a request that has no data to give.
func (s *server) do(ctx context.Context, request api.Request) (any, error) {
	_, err := s.session.Do(ctx, request)
	return nil, err
}
