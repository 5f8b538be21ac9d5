package runner

import (
	"bufio"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/workspace/worker"
)

//go:embed start.sh
var startScript string

// marker begins the lines of startScript, among whatever a login prints.
const marker = "pi-dsh-worker:"

// program is the file that becomes the worker. It stays open, so an upgrade does not change it.
type program struct {
	file *os.File
	size int64
	// name holds its hash, so that a machine that has it need not get it again.
	name string
	own  bool
}

func findProgram(configured string) (_ *program, err error) {
	p := &program{own: configured == ""}
	if p.own {
		p.file, err = proc.OwnFile()
	} else {
		p.file, err = os.Open(config.ResolvePath(configured, "/"))
	}
	hash := sha256.New()
	if err == nil {
		p.size, err = io.Copy(hash, io.NewSectionReader(p.file, 0, 1<<40))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the program that is to be the worker: %w", err)
	}
	p.name = fmt.Sprintf("%s%.12x", worker.ProgramPrefix, hash.Sum(nil))
	return p, nil
}

const otherBuild = `get the release of this version for that system, and name its pi-dsh file in the runner's "worker"`

// unfitError means that the machine works, and the program cannot run on it.
type unfitError struct{ error }

// start turns a shell into a worker, and copies the program if the machine lacks it.
func (p *program) start(shell io.Writer, replies *bufio.Reader, prelude, childID string) error {
	_, err := fmt.Fprintf(shell, "{\nbase= marker=%s program=%s size=%d role=%s folder=%s\n%s\n%s}\n",
		marker, p.name, p.size, worker.Role.Flag(), quote(worker.FolderPrefix+childID), prelude, startScript)
	for err == nil {
		var line []byte
		if line, err = replies.ReadSlice('\n'); errors.Is(err, bufio.ErrBufferFull) {
			err = nil
		}
		switch words := strings.Fields(string(line)); {
		case len(words) == 2 && words[0] == marker:
			return nil
		case len(words) == 4 && words[0] == marker:
			if there := platform(words[2], words[3]); p.own && there != runtime.GOOS+"/"+runtime.GOARCH {
				return unfitError{fmt.Errorf("it is %s, and this pi-dsh is for %s/%s; %s", there, runtime.GOOS, runtime.GOARCH, otherBuild)}
			}
			_, err = io.Copy(shell, io.NewSectionReader(p.file, 0, p.size))
		}
	}
	return err
}

// platform turns what uname says into Go's names.
func platform(system, processor string) string {
	return strings.ToLower(system) + "/" + strings.NewReplacer("x86_64", "amd64", "aarch64", "arm64").Replace(processor)
}
