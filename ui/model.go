package ui

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"
	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/term"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/roster"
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
	quit func()
	// failure is why the program could not go on.
	failure error

	app        *roster.App     // nil until it has opened
	session    *roster.Session // nil until the app has started it
	transcript *transcript.View
	// early is what the user asked for before the first session had started; nil afterwards.
	early []func()

	editor  editor.Editor
	history editor.History
	menu    menu
	outbox  outbox
	asking  asking
	status  status
	work    activity
	foreign foreign
	// shadowed names the built-in commands that the user knows an extension has taken.
	shadowed []string

	profile    colorprofile.Profile
	background paint.Background
	focused    bool // known to be; not every terminal says
	lastPress  struct {
		name string
		at   time.Time
	}
	// away is set while another program has the terminal.
	away atomic.Bool
}

func newModel(life context.Context, quit func(), opts Options) *model {
	// Detect would start tmux to ask it; the environment says enough.
	m := &model{Screen: screen.New(life), opts: opts, quit: quit, profile: colorprofile.Env(os.Environ()), early: []func(){}}
	if os.Getenv("NO_COLOR") != "" {
		m.profile = min(m.profile, colorprofile.ASCII)
	}
	m.Keys, _ = keys.Load("") // the defaults, until the agent folder is known
	m.Width, m.Height, m.background = 80, 24, backgroundFromEnvironment()
	if cols, rows, err := term.GetSize(os.Stdout.Fd()); err == nil && cols > 0 {
		m.Width, m.Height = cols, rows // so that the first frame is right too
	}
	m.transcript, m.foreign.screen = transcript.New(nil, nil), m.Screen
	m.lastPress.at = time.Now()
	m.restyle()
	m.publish()
	return m
}

// backgroundFromEnvironment reads COLORFGBG, whose last field is the background's colour number.
func backgroundFromEnvironment() paint.Background {
	value := os.Getenv("COLORFGBG")
	return map[string]paint.Background{"0": paint.Dark, "8": paint.Dark, "7": paint.Light, "15": paint.Light}[value[strings.LastIndexByte(value, ';')+1:]]
}

func (m *model) restyle() {
	background := m.background
	if m.app != nil {
		if chosen, set := map[string]paint.Background{"dark": paint.Dark, "light": paint.Light}[m.app.Session().Project().Settings.Theme]; set {
			background = chosen
		}
	}
	m.Theme = paint.NewTheme(background, m.profile)
}

func (m *model) loadSetUp() {
	var err error
	if m.Keys, err = keys.Load(filepath.Join(m.app.AgentDir, "keybindings.json")); err != nil {
		m.app.Session().Warn("%v", err)
	}
	m.restyle()
}

func (m *model) historyPath() string { return filepath.Join(m.app.StateDir(), "history.jsonl") }

func (m *model) start(opened *roster.App) {
	m.app = opened
	m.loadSetUp()
	m.Go(func(ctx context.Context) func() {
		err := opened.Start(ctx, roster.FrontEnd{Asker: m, Surface: surface{m}, Adopt: m.adopt, Quit: m.quit})
		prompts, historyErr := editor.ReadPrompts(m.historyPath())
		return func() {
			if m.failure = err; err != nil {
				m.quit()
				return
			}
			m.history.Load(prompts)
			m.report(historyErr)
			m.warnOfShadows()
			m.begin()
		}
	})
}

// begin does what the command line asked for, and then what was typed meanwhile.
func (m *model) begin() {
	early := m.early
	m.early = nil
	switch {
	case m.opts.PickSession:
		m.pickSession("")
	case m.session.Model() == nil && len(early) == 0:
		m.welcome()
	case m.opts.App.Goal != "" && len(m.opts.Messages) == 0:
		m.session.Wake()
	}
	for i, content := range m.opts.Messages {
		m.send(draftOf(content), agent.Input{Content: content, FollowUp: i > 0})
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

// adopt is called off the loop, before a session starts.
func (m *model) adopt(s *roster.Session) {
	first := readStatus(s)
	view := transcript.New(s.Log(), m.greeting)
	m.Post(func() {
		m.CloseAll()
		m.show(view)
		m.session, m.status, m.work.run = s, first, run{}
	})
	s.Attend(func(e agent.Event) {
		defer m.Guard()
		if e.Type == agent.StateChanged {
			now := readStatus(s)
			m.Post(func() { m.setStatus(now) })
		} else {
			m.Post(func() { m.transcript.Apply(e); m.observe(e) })
		}
	})
	s.Changed()
}

// report shows an error in the transcript. Being stopped by the user is none.
func (m *model) report(err error) {
	if err != nil && !errors.Is(err, context.Canceled) {
		m.transcript.Note(agent.Broken, err.Error())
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
		m.press(msg)
	case tea.PasteMsg:
		m.paste(msg.Content)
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
		if m.focused = true; m.session != nil {
			m.session.Changed() // the branch may have changed meanwhile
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
