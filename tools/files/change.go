package files

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/sandbox"
)

type writeArgs struct {
	Path    string `json:"path"`
	Content string `json:"content"`
	widening
}

func (w *workspace) write(ctx context.Context, call *agent.Call, in writeArgs) (agent.Result, error) {
	if strings.HasSuffix(in.Path, "/") {
		return agent.Result{}, fmt.Errorf("%s names a folder; give the path of a file, and its folders are made", in.Path)
	}
	var kept []string
	details, err := w.change(ctx, call, in.Path, func(old original) (string, error) {
		content := keepLineEnds(old.text, in.Content)
		if old.encoding.name != "" {
			kept = append(kept, old.encoding.name)
		}
		if content != in.Content {
			kept = append(kept, "line ends")
		}
		return content, cmp.Or(checkReplaceable(call, in.Path, old), refuseStrays(call, in, old))
	})
	if err != nil {
		return agent.Result{}, err
	}
	verb := "Replaced"
	if details.Created {
		verb = "Created"
	}
	summary := fmt.Sprintf("%s %s.", verb, in.Path)
	if len(kept) > 0 {
		summary += " It keeps its " + strings.Join(kept, " and ") + "."
	}
	return agent.Result{Content: llm.Text(summary), Details: details}, nil
}

type editArgs struct {
	Path  string        `json:"path"`
	Edits []replacement `json:"edits"`
	widening
}

func (w *workspace) edit(ctx context.Context, call *agent.Call, in editArgs) (agent.Result, error) {
	replaced := 0
	details, err := w.change(ctx, call, in.Path, func(old original) (string, error) {
		switch {
		case old.info == nil:
			return "", fmt.Errorf("%w: %s does not exist; use write to create it", errNotFound, in.Path)
		case old.tooLarge():
			return "", fmt.Errorf("%s is over %d MiB, too large to edit; use sed in bash", in.Path, maxLoadedBytes>>20)
		}
		edited, count, err := replaceIn(old.text, in.Edits)
		replaced = count
		if err == nil {
			err = checkFits(old.text, edited)
		}
		if err != nil {
			return "", fmt.Errorf("%s is unchanged: %w", in.Path, err)
		}
		return edited, nil
	})
	if err != nil {
		return agent.Result{}, err
	}
	summary := fmt.Sprintf("Edited %s: +%d -%d from line %d.", in.Path, details.added, details.removed, details.FirstChangedLine)
	if replaced > 1 {
		summary += fmt.Sprintf(" %d replacements.", replaced)
	}
	return agent.Result{Content: llm.Text(summary), Details: details}, nil
}

// mendEditArgs accepts edits as a JSON string or a lone object, and one edit or replaceAll given beside the path.
func mendEditArgs(args json.RawMessage) json.RawMessage {
	edits := gjson.GetBytes(args, "edits")
	if edits.Type == gjson.String && gjson.Valid(edits.Str) {
		edits = gjson.Parse(edits.Str)
	}
	var list []string
	for _, edit := range edits.Array() { // which takes a lone value as a list of one
		list = append(list, edit.Raw)
	}
	if old, updated := gjson.GetBytes(args, "oldText"), gjson.GetBytes(args, "newText"); old.Type == gjson.String && updated.Type == gjson.String {
		list = append(list, `{"oldText":`+old.Raw+`,"newText":`+updated.Raw+`}`)
		args, _ = sjson.DeleteBytes(args, "oldText") // these fail only on a malformed path
		args, _ = sjson.DeleteBytes(args, "newText")
	}
	if gjson.GetBytes(args, "replaceAll").Type == gjson.True {
		for i := range list {
			list[i], _ = sjson.Set(list[i], "replaceAll", true) // validation reports an edit that is no object
		}
		args, _ = sjson.DeleteBytes(args, "replaceAll")
	}
	if len(list) > 0 {
		args, _ = sjson.SetRawBytes(args, "edits", []byte("["+strings.Join(list, ",")+"]"))
	}
	return args
}

// original is a file before a change.
type original struct {
	info    fs.FileInfo // nil if there is no file
	content string      // its bytes; empty if it is too large
	version version
	seen    sighting

	text     string // content without its mark, and as UTF-8 if it is UTF-16
	encoding textEncoding
	exact    bool // text holds all that content does
}

func (o original) isText() bool { return utf8.ValidString(o.text) && !strings.Contains(o.text, "\x00") }

func (o original) tooLarge() bool { return o.info.Size() > maxLoadedBytes }

func load(path string) (original, error) {
	file, info, err := openRegular(path, os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return original{}, nil
	} else if err != nil {
		return original{}, err
	}
	defer file.Close()
	old := original{info: info}
	if old.tooLarge() {
		old.version = quickVersion(info)
		return old, nil
	}
	var content strings.Builder
	content.Grow(int(info.Size()))
	hash := sha256.New()
	_, err = io.Copy(io.MultiWriter(&content, hash), io.LimitReader(file, maxLoadedBytes))
	old.content, old.version = content.String(), version(hash.Sum(nil))
	old.text, old.encoding, old.exact = decode(old.content)
	return old, err
}

// change stores what transform makes of a file, if the sandbox allows it and
// the agent has seen the file as it is now.
func (w *workspace) change(ctx context.Context, call *agent.Call, name string, transform func(original) (string, error)) (*changeDetails, error) {
	mode := w.modeOf(call)
	resolved, err := resolve(w.pathOf(call))
	if err != nil {
		return nil, failure("write", name, err)
	}
	if err := w.sandbox.Policy(mode).CheckWrite(resolved); err != nil {
		return nil, w.withRemedy(call, resolved, err)
	}
	unlock, err := w.locks.lock(ctx, resolved)
	if err != nil {
		return nil, err
	}
	defer unlock()

	old, err := load(resolved)
	if err != nil {
		return nil, failure("write", name, err)
	}
	if old.info != nil {
		if old.seen, err = w.checkSeen(name, resolved, old); err != nil {
			return nil, err
		}
	}
	if old.encoding.utf16 != nil && !old.exact {
		return nil, fmt.Errorf("%s starts as UTF-16 but is not valid as such, so a change would lose some of it; mend it in bash", name)
	}
	changed, err := transform(old)
	if err != nil {
		return nil, err
	}
	details := describeChange(name, old.encoding.patchPrefix()+old.text, old.encoding.patchPrefix()+changed)
	details.Created = old.info == nil
	if _, previewed := call.Approved.(preview); previewed {
		return &details, nil
	}
	content := old.encoding.encode(changed)
	if err := (target{resolved, mode != sandbox.FullAccess}).save(old, content); err != nil {
		return nil, failure("write", name, err)
	}
	seen := sighting{version: sha256.Sum256([]byte(content))}
	if call.Name == "write" {
		seen.of(call).add(allLines, call)
	} else if known := old.seen.knownTo(call); known.whole() {
		*seen.of(call) = known
	}
	w.seen.Store(resolved, seen)
	return &details, nil
}
