package checkpoint

import (
	"crypto/sha1"
	"fmt"
	"hash/fnv"
	"io/fs"
	"net/url"
	"strconv"
	"strings"
)

// Kind says what is at a path.
type Kind string

// The kinds. The last four are things whose content is not recorded.
const (
	Absent Kind = ""
	File   Kind = "file"
	Link   Kind = "link"
	Folder Kind = "folder"

	Ignored    Kind = "ignored"
	TooLarge   Kind = "too-large"
	Unreadable Kind = "unreadable"
	Special    Kind = "special" // a device, pipe or socket, or the workspace's own .git
)

// Recorded reports whether a checkpoint knows enough to bring the path back to this state.
func (k Kind) Recorded() bool { return k == Absent || k == File || k == Link || k == Folder }

// State is what a checkpoint knows of one path. A checkpoint's tree has three parts:
//
//	files/   the files and links, as git would hold them
//	repos/   the files in the .git of nested repositories, which git allows in no tree, by escaped path
//	notes/   empty files whose names say what git cannot: folders, exact permissions and what was left out
type State struct {
	Kind Kind
	Perm fs.FileMode
	// Content is the blob's id. For a file that is not recorded it is the size and time, so that a change shows.
	Content string
}

func (s State) hasBlob() bool { return s.Kind == File || s.Kind == Link }

// Holds reports whether content is what was recorded.
func (s State) Holds(content []byte) bool { return s.Content == blobID(content) }

func blobID(content []byte) string {
	hash := sha1.New()
	fmt.Fprintf(hash, "blob %d\x00", len(content))
	hash.Write(content)
	return fmt.Sprintf("%x", hash.Sum(nil))
}

const (
	plainMode      = "100644"
	executableMode = "100755"
	linkMode       = "120000"
)

func (s State) gitMode() string {
	switch {
	case s.Kind == Link:
		return linkMode
	case s.Perm&0o100 != 0:
		return executableMode
	}
	return plainMode
}

// blobState is what a tree's entry says when no note adds to it.
func blobState(gitMode, blob string) State {
	switch gitMode {
	case linkMode:
		return State{Kind: Link, Content: blob}
	case executableMode:
		return State{Kind: File, Perm: 0o755, Content: blob}
	}
	return State{Kind: File, Perm: 0o644, Content: blob}
}

// repositoryOf returns the .git that path is, or lies in. It is empty for an ordinary path.
// Git refuses that name in any letter case.
func repositoryOf(path string) string {
	end := 0
	for name := range strings.SplitSeq(path, "/") {
		end += len(name) + 1
		if strings.EqualFold(name, ".git") {
			return path[:end-1]
		}
	}
	return ""
}

func blobName(path string) string {
	if repositoryOf(path) != "" {
		return "repos/_" + url.PathEscape(path)
	}
	return "files/" + path
}

// noteName is empty for a state that needs no note. Notes are spread over
// folders so that changing one rewrites a small tree.
func noteName(path string, s State) string {
	if s.Kind == Absent || s.hasBlob() && s == blobState(s.gitMode(), s.Content) {
		return ""
	}
	hash := fnv.New32a()
	hash.Write([]byte(path))
	return fmt.Sprintf("notes/%02x/%s,%o,%s,%s", hash.Sum32()%64, s.Kind, uint32(s.Perm), s.Content, url.PathEscape(path))
}

// parseEntry reverses blobName and noteName.
func parseEntry(name, gitMode, blob string) (path string, s State, isNote bool, err error) {
	part, rest, _ := strings.Cut(name, "/")
	switch fields := strings.SplitN(rest, ",", 4); {
	case part == "files":
		return rest, blobState(gitMode, blob), false, nil
	case part == "repos":
		path, err = url.PathUnescape(strings.TrimPrefix(rest, "_"))
		return path, blobState(gitMode, blob), false, err
	case part == "notes" && len(fields) == 4:
		_, kind, _ := strings.Cut(fields[0], "/")
		perm, err := strconv.ParseUint(fields[1], 8, 32)
		if err == nil {
			path, err = url.PathUnescape(fields[3])
		}
		return path, State{Kind: Kind(kind), Perm: fs.FileMode(perm), Content: fields[2]}, true, err
	}
	return "", State{}, false, fmt.Errorf("%q has no place in a checkpoint", name)
}
