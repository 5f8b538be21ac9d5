// Package dotenv finds a project's .env files and the settings that commands print, and has their secrets masked as if they were in the environment.
package dotenv

import (
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/leaf/disk"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
)

const (
	// maxMentions bounds the names that are looked up for one text.
	maxMentions = 200
	// commandBytes is how much of a text is searched for the folders that it goes to.
	commandBytes = 2000
	// wordEnds may stand around a path in a command, in JSON or in a search's results.
	wordEnds = " \t\r\n\"'`:=,;|&<>*\\"
)

var (
	// sampleWords are in the names of .env files that hold placeholders, for others to copy.
	sampleWords = []string{"example", "sample", "template", "dist"}
	// bulkyFolders hold dependencies or a build's output.
	bulkyFolders = []string{"node_modules", "vendor", "venv", "site-packages", "Pods", "target", "dist", "__pycache__"}
)

// files holds the path of each file that is watched.
var files sync.Map

// Files lists what is watched, whether or not it exists, for a helper process that must [Watch] the same.
func Files() (paths []string) {
	for path := range files.Range {
		paths = append(paths, path.(string))
	}
	return paths
}

// Protect covers the files at the top of a workspace. It is quick enough for start-up.
func Protect(workspace string) {
	Watch(filepath.Join(workspace, ".env")) // even before it exists
	watchIn(workspace)
}

// Notice covers the files that a prompt or a call, or its output, names, wherever they are.
// It covers their whole folders, since a name may be a pattern, and the folders that the request gives a path to.
func Notice(workspace, request, output string) {
	named := slices.DeleteFunc(slices.Concat(mentions(request), quotedFiles(request, workspace), mentions(output)), IsSample)
	starts := foldersIn(request, workspace, len(named) > 0)
	folders := slices.Clone(starts)
	for _, word := range named {
		for _, start := range append(starts, workspace) {
			path := config.ResolvePath(word, start)
			folders = append(folders, filepath.Dir(path))
			if strings.HasPrefix(filepath.Base(word), ".env") { // unlike process.env
				Watch(path) // a command may be about to make it and print it
			}
		}
	}
	slices.Sort(folders)
	for _, folder := range slices.Compact(folders) {
		watchInChanged(folder)
	}
}

// Learn brings the masks up to date with the files that are known, or that a request or its output names.
func Learn(workspace, request, output string) {
	SearchOnce(workspace)
	Notice(workspace, request, output)
	secret.Refresh()
}

// SearchAndLearn is [Learn] for when a command or the user may have made a new file.
func SearchAndLearn(workspace, request, output string) {
	Search(workspace)
	Learn(workspace, request, output)
}

// NamesSample reports whether a text names a file for which [IsSample] holds.
func NamesSample(text string) bool { return slices.ContainsFunc(mentions(text), IsSample) }

// mentions returns the words of a text that may be paths of .env files.
func mentions(text string) (words []string) {
	for range maxMentions {
		at := strings.Index(text, ".env")
		if at < 0 {
			break
		}
		start, end := strings.LastIndexAny(text[:at], wordEnds)+1, len(text)
		if length := strings.IndexAny(text[at:], wordEnds); length >= 0 {
			end = at + length
		}
		if word := asPath(text[start:end]); isDotenv(filepath.Base(word)) && !slices.Contains(words, word) {
			words = append(words, word)
		}
		text = text[end:]
	}
	return words
}

// quotedFiles returns the .env files that a text names between quotes, where a path may have spaces.
func quotedFiles(text, workspace string) (paths []string) {
	for quoted := range strings.FieldsFuncSeq(text[:min(len(text), commandBytes)], func(r rune) bool { return strings.ContainsRune(`"'\`, r) }) {
		if path := asPath(quoted); isDotenv(filepath.Base(path)) && isRegular(config.ResolvePath(path, workspace)) {
			paths = append(paths, path)
		}
	}
	return paths
}

// foldersIn returns the folders that a text names, as after cd. Only with anyWord is a word that does not look like a path tried.
func foldersIn(text, workspace string, anyWord bool) (folders []string) {
	for word := range wordsIn(text) {
		if !anyWord && word != ".." && !strings.ContainsAny(word, "/~") {
			continue
		}
		path := config.ResolvePath(asPath(word), workspace)
		if disk.IsFolder(path) && !slices.Contains(folders, path) {
			folders = append(folders, path)
		}
	}
	return folders
}

// wordsIn yields the words at the start of a command or of a call's arguments.
func wordsIn(text string) iter.Seq[string] {
	return strings.FieldsFuncSeq(text[:min(len(text), commandBytes)], func(r rune) bool { return strings.ContainsRune(wordEnds, r) })
}

func asPath(word string) string { return os.ExpandEnv(strings.Trim(word, "@()")) }

// watchIn watches the .env files of one folder, and returns the subfolders that are worth a look.
func watchIn(dir string) (subfolders []string) {
	entries, _ := os.ReadDir(dir) // what cannot be read cannot leak
	for _, entry := range entries {
		switch name := entry.Name(); {
		case !entry.IsDir() && IsSample(name):
			samples.Store(filepath.Join(dir, name), true)
		case !entry.IsDir() && isDotenv(name):
			Watch(filepath.Join(dir, name))
		case entry.IsDir() && !slices.Contains(bulkyFolders, name):
			subfolders = append(subfolders, filepath.Join(dir, name))
		}
	}
	return subfolders
}

// Watch covers one file, now and as it changes.
func Watch(path string) {
	files.Store(path, true)
	secret.Watch(path, func() {
		placeholders := placeholdersIn(filepath.Dir(path))
		for _, s := range read(path) {
			if !slices.Contains(placeholders, s.value) || secret.IsToken(s.value) {
				s.protect()
			}
		}
	})
}

// placeholdersIn returns the values in a folder's samples. Masked in a copy, such a
// value would pass for a real key, and would garble the manuals and tests that spell it.
func placeholdersIn(dir string) (values []string) {
	entries, _ := os.ReadDir(dir) // then there are none
	for _, entry := range entries {
		if IsSample(entry.Name()) {
			for _, s := range read(filepath.Join(dir, entry.Name())) {
				values = append(values, s.value)
			}
		}
	}
	return values
}

// isDotenv knows names such as .env, .env.local, .envrc and prod.env, and their backups.
func isDotenv(name string) bool {
	for _, ending := range []string{"~", ".bak", ".local"} {
		name = strings.TrimSuffix(name, ending)
	}
	rest, found := strings.CutPrefix(name, ".env")
	return strings.HasSuffix(name, ".env") || found && (rest == "rc" || strings.ContainsAny(rest[:1], ".-_"))
}

// IsSample reports whether a file is one such as .env.example, which is meant to be shared.
func IsSample(path string) bool {
	name := filepath.Base(path)
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return strings.ContainsRune(".-_", r) })
	return isDotenv(name) && slices.ContainsFunc(words, func(word string) bool { return slices.Contains(sampleWords, word) })
}

func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func isRepository(dir string) bool { return disk.Exists(filepath.Join(dir, ".git")) }
