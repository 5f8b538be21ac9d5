package lsp

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/config"
)

// Server says how to run a language server, and for which files.
type Server struct {
	name       string
	command    []string
	extensions []string
	// manifests name the other files whose changes it must hear of.
	manifests []string
	// caches are the variables that move its caches, for when the sandbox keeps it from the usual folders.
	caches []string
	// options are its initializationOptions.
	options json.RawMessage
}

func wellKnown() []Server {
	words := strings.Fields
	return []Server{
		{name: "gopls", command: words("gopls"), extensions: words(".go"), manifests: words("go.mod go.sum go.work"), caches: words("GOCACHE GOPLSCACHE"),
			// With a delay, gopls reports on the edited package at once and on its importers a second later.
			// Staticcheck costs time, and gives only warnings.
			options: json.RawMessage(`{"diagnosticsDelay":"0s","staticcheck":false,"symbolScope":"workspace"}`)},
		{name: "pyright", command: words("pyright-langserver --stdio"), extensions: words(".py .pyi"), manifests: words("pyproject.toml pyrightconfig.json")},
		{name: "typescript", command: words("typescript-language-server --stdio"), extensions: words(".ts .tsx .mts .cts .js .jsx .mjs .cjs"), manifests: words("tsconfig.json package.json")},
		{name: "rust-analyzer", command: words("rust-analyzer"), extensions: words(".rs"), manifests: words("Cargo.toml Cargo.lock")},
		{name: "clangd", command: words("clangd --background-index=false"), extensions: words(".c .h .cc .cpp .cxx .hpp"), manifests: words("compile_commands.json")},
	}
}

// languageID gives the protocol's name for a file's language, which for most is the file's extension.
func languageID(path string) string {
	extension := strings.TrimPrefix(extensionOf(path), ".")
	return cmp.Or(map[string]string{
		"py": "python", "pyi": "python", "rs": "rust", "rb": "ruby", "cs": "csharp", "kt": "kotlin", "hs": "haskell", "sh": "shellscript",
		"ts": "typescript", "mts": "typescript", "cts": "typescript", "tsx": "typescriptreact",
		"js": "javascript", "mjs": "javascript", "cjs": "javascript", "jsx": "javascriptreact",
		"h": "c", "cc": "cpp", "cxx": "cpp", "hpp": "cpp",
	}[extension], extension)
}

func extensionOf(path string) string { return strings.ToLower(filepath.Ext(path)) }

func (s Server) serves(path string) bool { return slices.Contains(s.extensions, extensionOf(path)) }

// Servers lists the user's servers, then the well-known ones. Of two that serve a file, the first is used.
func Servers(configured map[string]config.LanguageServer, workspace string) (servers []Server, warnings []string) {
	known := wellKnown()
	for _, name := range slices.Sorted(maps.Keys(configured)) {
		entry, server := configured[name], Server{name: name}
		if i := slices.IndexFunc(known, func(s Server) bool { return s.name == name }); i >= 0 {
			server = known[i]
			known = slices.Delete(known, i, i+1)
		}
		server = server.with(entry, workspace)
		switch {
		case len(server.command) == 0 || len(server.extensions) == 0:
			warnings = append(warnings, fmt.Sprintf(`languageServers.%s is no built-in server, so it needs "command" and "extensions"`, name))
		case entry.Disabled:
		case !server.installed():
			warnings = append(warnings, fmt.Sprintf(`languageServers.%s: there is no program %q; install it, or give "command" as a list of the program and its arguments`, name, server.command[0]))
		default:
			servers = append(servers, server)
		}
	}
	return append(servers, known...), warnings
}

func (s Server) with(entry config.LanguageServer, workspace string) Server {
	if len(entry.Command) > 0 {
		s.command = slices.Clone(entry.Command)
		if strings.ContainsRune(s.command[0], filepath.Separator) {
			s.command[0] = config.ResolvePath(s.command[0], workspace)
		}
	}
	if len(entry.Extensions) > 0 {
		s.extensions = nil
		for _, extension := range entry.Extensions {
			s.extensions = append(s.extensions, extensionOf("."+strings.TrimSpace(extension)))
		}
	}
	return s
}

func (s Server) installed() bool {
	_, err := exec.LookPath(s.command[0])
	return err == nil
}
