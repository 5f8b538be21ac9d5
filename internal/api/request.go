package api

import (
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/pi-dsh/pi-dsh/config"
)

// Request is one of the types that [Requests] lists. Each names the fields of [Reply] that it sets.
type Request interface{ isRequest() }

// request is embedded in every type of request.
type request struct{}

func (request) isRequest() {}

// Requests lists every type of request, by its zero value.
func Requests() []Request {
	return []Request{
		Start{}, Prompt{}, SetUnsent{}, Continue{}, Wait{}, Abort{}, TakeBack{}, Respond{}, RunShell{}, Mark{},
		GetState{}, GetStats{}, GetWork{}, GetVerdict{}, GetContext{}, GetLog{}, GetLastReply{}, Complete{}, LoadImage{},
		ListModels{}, SetModel{}, CycleModel{}, SetThinking{}, CycleThinking{}, SetSandbox{}, SetSwitch{},
		NewSession{}, OpenSession{}, Fork{}, Compact{}, SetName{}, Export{}, Save{},
		ListChoices{}, Sync{}, RecordKey{}, FindKey{}, ListTools{}, CallTool{},
		MoveToBackground{}, GetDetail{}, Act{}, TypeInConsole{}, ResizeConsole{},
	}
}

// Running the agent.
type (
	// Start opens the session that the host was made for and starts its packs. Questions
	// may come meanwhile, so watch first. Once it has been done, it only reports.
	// Reply: Goal.
	Start struct{ request }

	// Prompt sends what the user typed. A command is carried out before the reply; a message
	// is only accepted. Either begins a turn, which ends once nothing that it started goes on.
	// Reply: Turn, Disposition; for a command Text, Note and Draft.
	Prompt struct {
		request
		// Turn is an id of the client's choice, so that it knows its own questions and
		// remarks before the reply comes. If it is empty, the host chooses.
		Turn    string
		Content Content
		// Typed is the user's own part of a Content that starts with piped input or files.
		Typed string
		// Attached says that Content has piped input or files, whose keys are masked as a tool's would be.
		Attached bool
		// FollowUp waits until a busy agent is done, instead of steering it at its next step.
		FollowUp bool
		// Hold starts no run: an idle agent keeps the message for the next one.
		Hold bool
		// OnlyIfIdle refuses a message with [CodeBusy] instead of queueing it.
		OnlyIfIdle bool
		// NoCommand takes the text for a message, though templates and skills are still expanded.
		NoCommand bool
		// Builtin means the host's own command, even where an extension has taken its name.
		Builtin bool
		// Unsent marks the first of the prompts that [SetUnsent] stored, and takes it off that list.
		Unsent bool
	}

	// SetUnsent stores the prompts that the client will send later, so that a kill loses none.
	SetUnsent struct {
		request
		Prompts []string
		// Left says that the client will not send them after all, so they wait for the user.
		Left bool
	}

	// Continue starts a turn without a message, as a goal needs. Reply: Turn.
	Continue struct{ request }

	// Wait returns when a turn has ended or, without one, when nothing that the session has
	// promised is left. Reply: Outcome. With Stored it returns as soon as the turn's message
	// is in the log. Reply: Entry, which is empty if there was no message to store.
	Wait struct {
		request
		Turn   string
		Stored bool
	}

	// Abort stops the run, and returns at once. Children and jobs go on. With TakeBack it
	// empties the queue first. Reply: Queue, and Busy if there was a run to stop.
	Abort struct {
		request
		TakeBack bool
		// UntilIdle returns only when the run has stopped.
		UntilIdle bool
	}

	// TakeBack withdraws the messages that wait. Reply: Queue. With a Turn it withdraws
	// only that turn's, and [Wait] tells whether it was in time.
	TakeBack struct {
		request
		Turn string
	}

	// Respond answers a question. The first answer wins. Reply: Late, for any other.
	Respond struct {
		request
		Question string
		Answer   Answer
		// Unable says that the client cannot put the question to anybody, which is not the same as no.
		Unable bool
	}

	// RunShell runs the user's own command, outside the sandbox, and adds it to the session.
	// Its output comes as [ShellOutput] events with this Turn. Reply: Message.
	RunShell struct {
		request
		Turn    string
		Command string
		// Exclude keeps it from the model.
		Exclude bool
		// Stream makes each event the output since the last one, so that they add up to all of it.
		Stream bool
	}

	// Mark puts a [Marked] event behind everything that has happened so far. Reply: Seq.
	Mark struct{ request }
)

// Reading.
type (
	// GetState reads what [StateChanged] would tell. Reply: State.
	GetState struct{ request }
	// GetStats totals the session. Reply: Stats.
	GetStats struct{ request }
	// GetWork lists what goes on outside the loop. Reply: Work.
	GetWork struct{ request }
	// GetVerdict judges the work as it stands, without waiting for it or running a check.
	// Reply: Outcome, and Busy if the work goes on.
	GetVerdict struct {
		request
		// WithoutLastRun is for a caller who knows that the run has been taken back.
		WithoutLastRun bool
	}
	// GetContext gives the messages since the last compaction. Reply: Messages.
	GetContext struct{ request }
	// GetLog gives the stored lines of every branch, after the entry Since. Reply: Lines, and the leaf as Entry.
	GetLog struct {
		request
		Since string
	}
	// GetLastReply finds the newest reply that has text. Reply: Message, or nil.
	GetLastReply struct{ request }
	// Complete suggests whole argument strings for a command. Reply: Completions.
	Complete struct {
		request
		Command, Args string
	}
	// LoadImage makes a file, or else Data, fit to be sent. Reply: Draft, which is empty
	// if there is no such file or Data is no image.
	LoadImage struct {
		request
		Path string
		Data []byte
	}
)

// Settings.
type (
	// ListModels gives those that can be used. Reply: Models.
	ListModels struct{ request }
	// SetModel takes a model as --model does, within Provider if that is set. Reply: State.
	SetModel struct {
		request
		Provider, Model string
	}
	// CycleModel goes through --models or enabledModels, or else all. Reply: State, or nil if there is no other; Scoped.
	CycleModel struct {
		request
		Backwards bool
	}
	// SetThinking takes the model's nearest level. Reply: State.
	SetThinking struct {
		request
		Level config.ThinkingLevel
	}
	// CycleThinking goes to the next level. Reply: State, or nil if the model has no other.
	CycleThinking struct{ request }
	// ListChoices gives the values of the other settings. Reply: Presets, SandboxModes.
	ListChoices struct{ request }
	// SetSwitch overrides a setting for as long as the host runs.
	SetSwitch struct {
		request
		Switch Switch
		On     bool
	}
	// SetSandbox is /sandbox, even where an extension has taken that name.
	SetSandbox struct {
		request
		Mode string
	}
)

// Sessions. An extension may refuse a change with [CodeVetoed].
type (
	// NewSession replaces the session with an empty one.
	NewSession struct {
		request
		Parent string // a session's file
	}
	// OpenSession replaces the session with a saved one, by its path or the start of its id.
	OpenSession struct {
		request
		Reference string
	}
	// Fork goes on in a copy of the history before a user's message or, without an Entry, of
	// all of it. Reply: Draft, which is that message.
	Fork struct {
		request
		Entry string
	}
	// Compact summarises the older messages of an idle session. Reply: Compaction.
	Compact struct {
		request
		Instructions string
	}
	// SetName gives the session its display name.
	SetName struct {
		request
		Name string
	}
	// Export writes the branch to a file, by default a page in the workspace. Reply: Text, the path.
	Export struct {
		request
		Path string
	}
	// Save creates the session's file, if it has none yet, and syncs it.
	Save struct{ request }
	// Sync syncs the session's file, if it has one.
	Sync struct{ request }
	// RecordKey notes that the prompt with a client's Key became the message in Entry.
	RecordKey struct {
		request
		Key, Entry string
	}
	// FindKey tells whether a prompt that is sent again has got in before. Reply: Entry, which is empty if not.
	FindKey struct {
		request
		Key string
	}
)

// Widgets.
type (
	// MoveToBackground makes a job of each command that the model is waiting for, so that the run goes on.
	MoveToBackground struct{ request }
	// GetDetail reads an item's detail, which may change, as a log's tail does. Reply: Text.
	GetDetail struct {
		request
		Item ItemRef
	}
	// Act runs an item's action. Reply: Text.
	Act struct {
		request
		Item       ItemRef
		Key, Input string
	}
	// TypeInConsole types into a watched terminal, by its Snapshot's View.
	TypeInConsole struct {
		request
		View string
		Data []byte
	}
	// ResizeConsole resizes a watched terminal.
	ResizeConsole struct {
		request
		View string
		Size Size
	}
)

// Disposition says, in Pi's words, what became of a prompt.
type Disposition string

// What can become of a prompt.
const (
	Started Disposition = "started"
	Waiting Disposition = "queued"
	Handled Disposition = "handled" // by a command or an extension
)

// Reply is the result of a request, which says which fields apply.
type Reply struct {
	Turn        string      `json:",omitzero"`
	Disposition Disposition `json:",omitzero"`
	// Text is a command's output. Note only says that it has worked, and a script does without it.
	Text string `json:",omitzero"`
	Note string `json:",omitzero"`
	// Draft is for the user's editor.
	Draft Content `json:",omitzero"`
	// Goal says that the command line has set one, which [Continue] starts if no message does.
	Goal bool `json:",omitzero"`
	Late bool `json:",omitzero"`
	// Scoped says that the user has narrowed the models to cycle through.
	Scoped bool `json:",omitzero"`
	Busy   bool `json:",omitzero"`

	Presets      []Preset `json:",omitzero"`
	SandboxModes []string `json:",omitzero"`
	Tools        []Tool   `json:",omitzero"`
	Result       *Result  `json:",omitzero"`
	Notices      []string `json:",omitzero"`

	Seq         int64             `json:",omitzero"`
	Entry       string            `json:",omitzero"`
	Outcome     *Outcome          `json:",omitzero"`
	Queue       []Queued          `json:",omitzero"`
	Work        []Work            `json:",omitzero"`
	State       *State            `json:",omitzero"`
	Stats       *Stats            `json:",omitzero"`
	Message     *Message          `json:",omitzero"`
	Messages    []*Message        `json:",omitzero"`
	Lines       []json.RawMessage `json:",omitzero"`
	Completions []Completion      `json:",omitzero"`
	Models      []*config.Model   `json:",omitzero"`
	Compaction  *Compaction       `json:",omitzero"`
}

// Envelope lets a request of any type be written as JSON and read back.
type Envelope struct{ Request Request }

type envelope[Body any] struct {
	Type string
	Body Body
}

// MarshalJSON names the request's type beside its fields.
func (e Envelope) MarshalJSON() ([]byte, error) {
	return Marshal(envelope[Request]{reflect.TypeOf(e.Request).Name(), e.Request})
}

// UnmarshalJSON is the reverse.
func (e *Envelope) UnmarshalJSON(data []byte) error {
	var read envelope[json.RawMessage]
	if err := json.Unmarshal(data, &read); err != nil {
		return err
	}
	for _, known := range Requests() {
		if kind := reflect.TypeOf(known); kind.Name() == read.Type {
			body := reflect.New(kind)
			err := json.Unmarshal(read.Body, body.Interface())
			e.Request = body.Elem().Interface().(Request)
			return err
		}
	}
	return fmt.Errorf("there is no request %q", read.Type)
}
