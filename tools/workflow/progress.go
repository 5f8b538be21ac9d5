package workflow

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

const (
	// maxPhases bounds the view of a script that names a phase for each item.
	maxPhases    = 12
	longestTitle = 80
	longestCause = 1000
)

// tally counts the calls of agent().
type tally struct{ asked, running, done, reused, failed int }

func (t tally) unfinished() bool { return t.done+t.failed < t.asked }

func (t tally) String() string {
	if t.asked == 0 {
		return ""
	}
	s := fmt.Sprintf("%d/%d done", t.done, t.asked)
	if t.running > 0 {
		s += fmt.Sprintf(", %d running", t.running)
	}
	if t.failed > 0 {
		s += fmt.Sprintf(", %d failed", t.failed)
	}
	return s
}

type phase struct {
	title string
	tally
}

// progress is how far a run has come. A child counts in the phase that was
// current when the script asked for it, so phases of a pipeline overlap.
type progress struct {
	mu      sync.Mutex
	all     tally
	phases  []phase // the latest, in order of first use
	current string
	tail    string // of the logs
	latest  string // the last line of the logs, unless a phase has begun since

	dropped                   int
	childFailure, itemFailure string // the first of each
}

func (p *progress) find(title string) int {
	return slices.IndexFunc(p.phases, func(ph phase) bool { return ph.title == title })
}

// enter reports whether the phase is news. A pipeline's stage names its phase once for each item.
func (p *progress) enter(title string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	previous, i := p.current, p.find(title)
	p.current = title
	if i < 0 {
		p.phases = append(p.phases[max(len(p.phases)+1-maxPhases, 0):], phase{title: title})
		return true
	}
	return title != previous && !p.phases[i].unfinished()
}

func (p *progress) count(title string, update func(*tally)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	update(&p.all)
	if i := p.find(title); i >= 0 {
		update(&p.phases[i].tally)
	}
}

func (p *progress) fail(title string, cause error) {
	p.count(title, func(t *tally) { t.failed++ })
	p.mu.Lock()
	defer p.mu.Unlock()
	p.childFailure = cmp.Or(p.childFailure, text.Clip(text.OneLine(cause.Error()), longestCause))
}

func (p *progress) drop(cause string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dropped++
	p.itemFailure = cmp.Or(p.itemFailure, text.Clip(text.OneLine(cause), longestCause))
}

func (p *progress) print(lines string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tail = text.Tail(p.tail+lines, longestLogs)
	logs := strings.TrimSpace(p.tail)
	p.latest = logs[strings.LastIndexByte(logs, '\n')+1:]
}

// printPhase logs the start of a phase, which the rows show already.
func (p *progress) printPhase(line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tail, p.latest = text.Tail(p.tail+line, longestLogs), ""
}

func (p *progress) printed() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return strings.TrimSpace(p.tail)
}

func (p *progress) total() tally {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.all
}

func (p *progress) failures() (firstChild string, dropped int, firstItem string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.childFailure, p.dropped, p.itemFailure
}

// rows shows the phases, as items under their run.
func (p *progress) rows() []agent.Item {
	p.mu.Lock()
	defer p.mu.Unlock()
	var rows []agent.Item
	for _, ph := range p.phases {
		row := agent.Item{ID: ph.title, Text: text.Clip(text.OneLine(ph.title), longestTitle), Note: ph.String(), Depth: 1, Tone: api.Done}
		switch {
		case ph.running > 0:
			row.Tone = api.Active
		case ph.unfinished():
			row.Tone = api.Pending
		case ph.title == p.current:
			row.Tone = api.Active
		case ph.failed > 0:
			row.Tone = api.Attention
		}
		rows = append(rows, row)
	}
	return rows
}

// String is the progress of a foreground call: the last log line, then the phases and the total.
func (p *progress) String() string {
	var lines []string
	p.mu.Lock()
	if p.latest != "" {
		lines = append(lines, p.latest)
	}
	p.mu.Unlock()
	for _, row := range p.rows() {
		lines = append(lines, strings.TrimSpace(row.Tone.Mark()+" "+row.Text+"  "+row.Note))
	}
	if total := p.total(); total.asked > 0 {
		lines = append(lines, "agents: "+total.String())
	}
	return strings.Join(lines, "\n")
}
