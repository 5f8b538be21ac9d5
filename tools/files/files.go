// Package files is the pack of tools that read, search and change files.
package files

import (
	"sync"
	"sync/atomic"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/sandbox"
)

// maxResultBytes bounds the text of every result for the model, apart from its footer.
const maxResultBytes = 50 << 10

// workspace is one agent's view of the files.
type workspace struct {
	dir     string
	sandbox *sandbox.Sandbox
	locks   *Locks
	// seen holds, by resolved path, the sighting of what the agent last read or wrote.
	seen sync.Map
	// searched holds, by resolved path, the quick version of each file that grep has quoted.
	searched sync.Map
	// reshaped is the last change to the model's context that seen allows for.
	reshaped atomic.Pointer[session.Entry]
}

// New returns the pack for an agent that works in dir. Agents that may touch
// the same files must share locks.
func New(dir string, box *sandbox.Sandbox, locks *Locks) *agent.Pack {
	pack, _ := NewRemote(dir, box, locks)
	return pack
}

// NewRemote is [New] for an agent whose log is on another machine. Once its context has been pruned
// or summarised, call keepOnly with the ids of the calls whose results the model still has.
func NewRemote(dir string, box *sandbox.Sandbox, locks *Locks) (_ *agent.Pack, keepOnly func(calls map[string]bool)) {
	w := &workspace{dir: dir, sandbox: box, locks: locks}
	edit := agent.NewTool("edit", "Replace text in a file you have read. Each oldText must occur once in the original (unless replaceAll) and overlap no other.", agent.ChangesFiles, w.edit)
	edit.Prepare = mendEditArgs
	write := agent.NewTool("write", "Create a file and its folders, or replace one you have read in full.", agent.ChangesFiles, w.write)
	edit.Ignores = []string{"id", "line", "unique", "requireUnique", "matchCase=true", "type=replace"} // oldText alone finds the place
	write.Ignores = []string{"overwrite=true", "create_dirs=true", "encoding=utf-8"}
	w.approveChanges(edit)
	w.approveChanges(write)
	read := agent.NewTool("read", "Read a text file (2000 lines or 50 KiB a call) or view an image.", agent.Harmless, w.read)
	read.Ignores = []string{"encoding"}
	grep := withValue[grepResult](agent.NewTool("grep", "Search files' lines by regex. Obeys .gitignore.", agent.Harmless, w.grep))
	grep.Ignores = []string{"output_mode", "-n", "line_numbers", "recursive=true"} // a match always has its file, line and text
	ls := withValue[pathList](agent.NewTool("ls", "List one folder.", agent.Harmless, w.ls))
	ls.Ignores = []string{"all=true", "show_hidden=true"}
	pack := &agent.Pack{
		Name: "files",
		Tools: []*agent.Tool{
			read,
			write,
			edit,
			grep,
			withValue[pathList](agent.NewTool("find", "Find paths by glob, as in src/**/*.ts. Obeys .gitignore.", agent.Harmless, w.find)),
			ls,
			agent.NewTool("read_image", "View a PNG, JPEG, WebP or GIF file.", agent.Harmless, w.readImage),
		},
		Hooks: agent.Hooks{Rewound: w.forget, BeforeRequest: w.forgetLost, AfterCall: w.followReplacement},
	}
	for _, tool := range pack.Tools {
		tool.Unmasks, tool.Path = true, w.pathOf
	}
	return pack, w.keepOnly
}
