// Package packages finds and installs Pi's packages and extensions, in Pi's
// own layout, so that both programs share them.
package packages

import (
	"cmp"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/pi-dsh/pi-dsh/config"
)

type sourceKind int

const (
	localSource sourceKind = iota
	npmSource
	gitSource
)

// source is where a package comes from.
type source struct {
	kind sourceKind
	// name tells packages apart: an npm name, host/owner/repo, or an absolute path.
	name string
	// pin is the npm version or git ref, if one was given.
	pin string
	// fetch is what npm or git is told to get.
	fetch string
}

// parseSource resolves a local path against base.
func parseSource(spec, base string) (source, error) {
	spec = strings.TrimSpace(spec)
	if rest, isNpm := strings.CutPrefix(spec, "npm:"); isNpm {
		return parseNpm(strings.TrimSpace(rest))
	}
	scheme, _, _ := strings.Cut(spec, ":")
	if scheme != spec && slices.Contains([]string{"git", "github", "http", "https", "ssh"}, strings.ToLower(scheme)) {
		return parseGit(spec)
	}
	if spec == "" {
		return source{}, fmt.Errorf("the source is empty; %s", sourceForms)
	}
	return source{kind: localSource, name: resolve(spec, base)}, nil
}

var userInfo = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)(https?://)[^/\s]*@`) })

// WithoutCredentials makes a source, or text that quotes one, fit to show. A token may stand where the user's name does.
func WithoutCredentials(s string) string { return userInfo().ReplaceAllString(s, "$1") }

const sourceForms = "write npm:name[@version], git:host/owner/repo[@ref], a URL or a path"

func resolve(path, base string) string {
	if u, err := url.Parse(path); err == nil && u.Scheme == "file" {
		path = u.Path
	}
	return config.ResolvePath(path, base)
}

func parseNpm(spec string) (source, error) {
	s := source{kind: npmSource, name: spec, fetch: spec}
	if at := strings.Index(spec[min(1, len(spec)):], "@"); at >= 0 {
		s.name, s.pin = spec[:at+1], spec[at+2:]
	}
	if !plainPath(s.name) || strings.HasPrefix(s.name, "-") {
		return source{}, fmt.Errorf("%q is not an npm package's name; %s", s.name, sourceForms)
	}
	return s, nil
}

// plainPath reports whether a name, used as a path, stays a folder of its own below its root.
func plainPath(name string) bool {
	return filepath.IsLocal(name) && name == filepath.Clean(name) && name != "." && !strings.ContainsAny(name, "\\\x00 ")
}

func parseGit(spec string) (source, error) {
	address := spec
	if !strings.HasPrefix(spec, "git://") {
		address = strings.TrimSpace(strings.TrimPrefix(spec, "git:"))
	}
	if rest, short := strings.CutPrefix(address, "github:"); short {
		address = "github.com/" + rest
	}
	var host, origin, path string
	if rest, scp := strings.CutPrefix(address, "git@"); scp {
		host, path, _ = strings.Cut(rest, ":")
		origin = "git@" + host + ":"
	} else {
		scheme, rest, found := strings.Cut(address, "://")
		if !found {
			scheme, rest = "https", address
		}
		host, path, _ = strings.Cut(rest, "/")
		origin = scheme + "://" + host + "/"
		host = ""
		if u, err := url.Parse(origin); err == nil {
			host = u.Hostname()
		}
	}
	path, fragment, _ := strings.Cut(path, "#")
	path, ref, _ := strings.Cut(path, "@")
	path = strings.TrimSuffix(path, "/")
	s := source{kind: gitSource, name: host + "/" + strings.TrimSuffix(path, ".git"), pin: cmp.Or(ref, fragment), fetch: origin + path}
	if !plainPath(s.name) || strings.Count(s.name, "/") < 2 || strings.HasPrefix(s.pin, "-") || strings.HasPrefix(s.fetch, "-") {
		return source{}, fmt.Errorf("%q is not a git repository's address; %s", WithoutCredentials(spec), sourceForms)
	}
	return s, nil
}
