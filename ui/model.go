package ui

import (
	"context"
	"os"
	"sync/atomic"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"
	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/term"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/ui/internal/editor"
	"github.com/pi-dsh/pi-dsh/ui/internal/keys"
	"github.com/pi-dsh/pi-dsh/ui/internal/paint"
	"github.com/pi-dsh/pi-dsh/ui/internal/screen"
	"github.com/pi-dsh/pi-dsh/ui/internal/transcript"
)

// model is the whole interface. It belongs to Bubble Tea's loop, which never
// waits: work goes out through Go, and all news comes back through Post.
type model struct {
	*screen.Screen
	opts Options
	// end stops the interface, because of a failure or, with nil, in the ordinary way.
	end func(failure error)

	session    api.Session
	events     *api.Follower
	transcript *transcript.View
	// early is what the user asked for before the first session had started; nil afterwards.
	early []func()

	editor    editor.Editor
	history   editor.History
	menu      menu
	typeahead typeahead
	letter    *loneLetter
	outbox    outbox
	asking    asking
	// status is empty until there is a session.
	status  *api.State
	work    activity
	foreign foreign
	// detaching is set from /detach on.
	detaching bool

	profile    colorprofile.Profile
	background paint.Background
	theming    theming
	focused    bool // known to be; not every terminal says
	lastPress  struct {
		name string
		at   time.Time
	}
	// lent is set exactly while another program has the terminal. away is set a little
	// longer, since a Ctrl+C that has ended that program may reach this one after that.
	lent, away atomic.Bool
}

func newModel(life context.Context, end func(error), session api.Session, opts Options) *model {
	m := &model{Screen: screen.New(life), opts: opts, end: end, session: session, status: &api.State{}, profile: colourProfile(), early: []func(){}}
	m.Keys, _ = keys.Load("") // the defaults, until the agent folder is known
	m.Width, m.Height, m.background = 80, 24, backgroundFromEnvironment()
	if cols, rows, err := term.GetSize(os.Stdout.Fd()); err == nil && cols > 0 {
		m.Width, m.Height = cols, rows // so that the first frame is right too
	}
	m.transcript, m.foreign.screen = transcript.New(nil), m.Screen
	m.lastPress.at = time.Now()
	m.restyle()
	m.publish()
	return m
}

func (m *model) quit() { m.end(nil) }

// begin does what the command line asked for, and then what was typed meanwhile.
func (m *model) begin(hasGoal bool) {
	early := m.early
	m.early = nil
	switch {
	case m.opts.PickSession:
		m.runBuiltin("resume")
	case m.status.Model == nil && len(early) == 0:
		m.welcome(m.status.NoModel.Err())
	case hasGoal && len(m.opts.Messages) == 0:
		m.request(api.Continue{}, nil)
	}
	for i, prompt := range m.opts.Messages {
		prompt.FollowUp = i > 0
		m.send(draftOf(prompt.Content), prompt)
	}
	for _, act := range early {
		act()
	}
}

// whenStarted runs act now, or once there is a session to act on.
func (m *model) whenStarted(act func()) {
	if m.early != nil {
		m.early = append(m.early, act)
	} else {
		act()
	}
}

// report shows an error in the transcript. Being stopped by the user is none.
func (m *model) report(err error) {
	if err != nil && api.CodeOf(err) != api.CodeInterrupted {
		m.transcript.Note(api.Broken, err.Error())
	}
}

// Init asks for the terminal's background, and does not wait for the answer.
func (m *model) Init() tea.Cmd { return tea.Batch(tea.RequestBackgroundColor, m.Commands()) }

// Update implements [tea.Model].
func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case screen.Mail:
		m.Deliver()
	case tea.KeyPressMsg:
		m.takeInput(func() { m.press(msg) })
	case tea.PasteMsg:
		m.takeInput(func() { m.paste(msg.Content) })
	case tea.MouseMsg:
		m.mouse(msg)
	case tea.WindowSizeMsg:
		m.Width, m.Height = msg.Width, msg.Height
		m.foreign.resized()
	case tea.BackgroundColorMsg:
		if m.background = paint.Light; msg.IsDark() {
			m.background = paint.Dark
		}
		m.restyle()
	case tea.ModeReportMsg:
		// The renderer changes how it measures on this report, and the caret must agree with it.
		if msg.Mode == ansi.ModeUnicodeCore && !msg.Value.IsNotRecognized() && !msg.Value.IsPermanentlyReset() {
			m.Method = ansi.GraphemeWidth
		}
	case tea.FocusMsg:
		if m.focused = true; m.early == nil {
			m.request(api.GetState{}, func(now api.Reply) { m.setGitBranch(now.State.GitBranch) }) // it may have changed meanwhile
		}
	case tea.BlurMsg:
		m.focused = false
	}
	m.suggest()
	m.animate()
	m.publish()
	return m, m.Commands()
}

// alert gets the attention of a user who may be in another window.
func (m *model) alert(outside string) {
	if !m.focused {
		m.Do(tea.Raw("\a"))
		m.Do(tea.Notify("pi-dsh", paint.Fit(paint.Label(outside), 120)))
	}
}
