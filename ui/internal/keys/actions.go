package keys

// Action is something that a key can do, by its name in keybindings.json.
type Action string

// The actions. Those that begin with "dsh." are not Pi's.
const (
	Up           Action = "tui.editor.cursorUp"
	Down         Action = "tui.editor.cursorDown"
	Older        Action = "tui.editor.historyPrevious"
	Newer        Action = "tui.editor.historyNext"
	Left         Action = "tui.editor.cursorLeft"
	Right        Action = "tui.editor.cursorRight"
	WordLeft     Action = "tui.editor.cursorWordLeft"
	WordRight    Action = "tui.editor.cursorWordRight"
	LineStart    Action = "tui.editor.cursorLineStart"
	LineEnd      Action = "tui.editor.cursorLineEnd"
	JumpForward  Action = "tui.editor.jumpForward"
	JumpBackward Action = "tui.editor.jumpBackward"
	EditorUp     Action = "tui.editor.pageUp"
	EditorDown   Action = "tui.editor.pageDown"
	Backspace    Action = "tui.editor.deleteCharBackward"
	Delete       Action = "tui.editor.deleteCharForward"
	KillWordLeft Action = "tui.editor.deleteWordBackward"
	KillWord     Action = "tui.editor.deleteWordForward"
	KillToStart  Action = "tui.editor.deleteToLineStart"
	KillToEnd    Action = "tui.editor.deleteToLineEnd"
	Yank         Action = "tui.editor.yank"
	YankPop      Action = "tui.editor.yankPop"
	Undo         Action = "tui.editor.undo"

	NewLine       Action = "tui.input.newLine"
	Submit        Action = "tui.input.submit"
	Tab           Action = "tui.input.tab"
	CopySelection Action = "tui.input.copy"

	ListUp       Action = "tui.select.up"
	ListDown     Action = "tui.select.down"
	ListPageUp   Action = "tui.select.pageUp"
	ListPageDown Action = "tui.select.pageDown"
	Confirm      Action = "tui.select.confirm"
	Cancel       Action = "tui.select.cancel"

	PageUp         Action = "tui.altScreen.pageUp"
	PageDown       Action = "tui.altScreen.pageDown"
	HalfPageUp     Action = "tui.altScreen.halfPageUp"
	HalfPageDown   Action = "tui.altScreen.halfPageDown"
	LineUp         Action = "tui.altScreen.lineUp"
	LineDown       Action = "tui.altScreen.lineDown"
	PreviousPrompt Action = "tui.altScreen.previousPrompt"
	NextPrompt     Action = "tui.altScreen.nextPrompt"
	Search         Action = "tui.altScreen.search"
	SearchNext     Action = "tui.altScreen.searchNext"
	SearchPrevious Action = "tui.altScreen.searchPrevious"
	SearchClose    Action = "tui.altScreen.searchClose"
	Top            Action = "tui.altScreen.top"
	Bottom         Action = "tui.altScreen.bottom"

	Interrupt      Action = "app.interrupt"
	Clear          Action = "app.clear"
	Exit           Action = "app.exit"
	Suspend        Action = "app.suspend"
	External       Action = "app.editor.external"
	PasteImage     Action = "app.clipboard.pasteImage"
	NewSession     Action = "app.session.new"
	Tree           Action = "app.session.tree"
	Fork           Action = "app.session.fork"
	Resume         Action = "app.session.resume"
	SessionPaths   Action = "app.session.togglePath"
	SessionsNamed  Action = "app.session.toggleNamedFilter"
	RenameSession  Action = "app.session.rename"
	SortSessions   Action = "app.session.toggleSort"
	SelectModel    Action = "app.model.select"
	NextModel      Action = "app.model.cycleForward"
	PreviousModel  Action = "app.model.cycleBackward"
	SaveModel      Action = "app.models.save"
	CycleThinking  Action = "app.thinking.cycle"
	SaveThinking   Action = "app.thinking.save"
	FoldThinking   Action = "app.thinking.toggle"
	FoldTools      Action = "app.tools.expand"
	Copy           Action = "app.message.copy"
	FollowUp       Action = "app.message.followUp"
	TakeBack       Action = "app.message.dequeue"
	TreeLabel      Action = "app.tree.editLabel"
	TreeDefault    Action = "app.tree.filter.default"
	TreeNoTools    Action = "app.tree.filter.noTools"
	TreeUserOnly   Action = "app.tree.filter.userOnly"
	TreeLabeled    Action = "app.tree.filter.labeledOnly"
	TreeAll        Action = "app.tree.filter.all"
	TreeNextFilter Action = "app.tree.filter.cycleForward"
	TreeLastFilter Action = "app.tree.filter.cycleBackward"
	RevertChange   Action = "app.diff.revert"

	Dashboard  Action = "dsh.dashboard"
	Detach     Action = "dsh.detach"
	Background Action = "dsh.background"
)

// Binding is an action's default keys, separated by spaces. One without Help is explained where it applies.
type Binding struct {
	Action     Action
	Keys, Help string
}

// Group is the bindings under one heading of /hotkeys.
type Group struct {
	Title    string
	Bindings []Binding
}

// Defaults lists every action.
func Defaults() []Group {
	return []Group{
		{"Messages", []Binding{
			{Submit, "enter", "send; during a run, steer"},
			{FollowUp, "alt+enter", "queue a follow-up"},
			{TakeBack, "alt+up", "take queued messages back"},
			{NewLine, "shift+enter ctrl+j", "new line"},
			{Tab, "tab", "complete a command or path"},
			{Interrupt, "esc", "stop the run"},
			{Background, "ctrl+b", "send the running command to the background, if the editor is empty"},
			{External, "ctrl+g", "write in $EDITOR"},
			{PasteImage, "ctrl+v", "paste an image or text"},
			{Clear, "ctrl+c", "clear the editor; twice, quit"},
			{Exit, "ctrl+d", "quit, if the editor is empty"},
			{Suspend, "ctrl+z", "suspend"},
		}},
		{"Session", []Binding{
			{Dashboard, "ctrl+s", "dashboard"},
			{Detach, "ctrl+]", "leave a terminal that you took over"},
			{SelectModel, "ctrl+l", "choose a model"},
			{NextModel, "ctrl+p", "next model"},
			{PreviousModel, "ctrl+shift+p", "previous model"},
			{CycleThinking, "shift+tab", "next thinking level"},
			{NewSession, "", "new session"},
			{Resume, "", "resume a session"},
			{Tree, "", "session tree"},
			{Fork, "", "fork"},
		}},
		{"Transcript", []Binding{
			{FoldTools, "ctrl+o", "unfold or fold tool output"},
			{FoldThinking, "ctrl+t", "unfold or fold reasoning"},
			{Search, "ctrl+r ctrl+shift+f", "search"},
			{Copy, "ctrl+x", "copy the selection or the last reply"},
			{PageUp, "pgup", "page up"},
			{PageDown, "pgdown", "page down"},
			{HalfPageUp, "", "half a page up"},
			{HalfPageDown, "", "half a page down"},
			{LineUp, "", "line up"},
			{LineDown, "", "line down"},
			{PreviousPrompt, "ctrl+up ctrl+shift+up", "previous prompt"},
			{NextPrompt, "ctrl+down ctrl+shift+down", "next prompt"},
			{Top, "ctrl+home", "start"},
			{Bottom, "ctrl+end", "end, and follow new output"},
			{SearchNext, "enter ctrl+g", ""},
			{SearchPrevious, "shift+enter ctrl+shift+g", ""},
			{SearchClose, "esc", ""},
			{CopySelection, "ctrl+c", ""},
		}},
		{"Editing", []Binding{
			{Up, "up", "line up, then older prompts"},
			{Down, "down", "line down, then newer prompts"},
			{Older, "", "older prompt"},
			{Newer, "", "newer prompt"},
			{Left, "left ctrl+b", "left"},
			{Right, "right ctrl+f", "right"},
			{WordLeft, "alt+left ctrl+left alt+b", "word left"},
			{WordRight, "alt+right ctrl+right alt+f", "word right"},
			{LineStart, "home ctrl+a", "line start"},
			{LineEnd, "end ctrl+e", "line end"},
			{JumpForward, "ctrl+]", "jump to a character"},
			{JumpBackward, "ctrl+alt+]", "jump back to a character"},
			{EditorUp, "pgup ctrl+pgup", ""},
			{EditorDown, "pgdown ctrl+pgdown", ""},
			{Backspace, "backspace shift+backspace ctrl+h", ""},
			{Delete, "delete shift+delete ctrl+d", ""},
			{KillWordLeft, "ctrl+w alt+backspace", "cut the word before"},
			{KillWord, "alt+d alt+delete", "cut the word after"},
			{KillToStart, "ctrl+u", "cut to the line's start"},
			{KillToEnd, "ctrl+k", "cut to the line's end"},
			{Yank, "ctrl+y", "paste what was cut"},
			{YankPop, "alt+y", "swap it for an earlier cut"},
			{Undo, "ctrl+-", "undo"},
		}},
		{"Lists", []Binding{
			{ListUp, "up", ""}, {ListDown, "down", ""}, {ListPageUp, "pgup", ""}, {ListPageDown, "pgdown", ""},
			{Confirm, "enter", ""}, {Cancel, "esc ctrl+c", ""},
			{RenameSession, "ctrl+r", ""}, {SortSessions, "ctrl+s", ""}, {SessionPaths, "ctrl+p", ""},
			{SessionsNamed, "ctrl+n", ""}, {SaveModel, "ctrl+s", ""}, {SaveThinking, "ctrl+s", ""}, {RevertChange, "ctrl+r", ""},
			{TreeLabel, "shift+l", ""}, {TreeDefault, "ctrl+d", ""}, {TreeNoTools, "ctrl+t", ""}, {TreeUserOnly, "ctrl+u", ""},
			{TreeLabeled, "ctrl+l", ""}, {TreeAll, "ctrl+a", ""}, {TreeNextFilter, "ctrl+o", ""}, {TreeLastFilter, "ctrl+shift+o", ""},
		}},
	}
}
