package extension

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/evanw/esbuild/pkg/api"
)

//go:embed host/*.ts
var hostSources embed.FS

// recipe is part of every cache key. Change it with esbuild's version or the options below.
const recipe = "5"

// compiler turns TypeScript into what Node runs.
type compiler struct{ *cache }

func digest(parts ...string) string {
	return fmt.Sprintf("%.12x", sha256.Sum256([]byte(recipe+"\x00"+strings.Join(parts, "\x00"))))
}

// build bundles an entry point into the named file, unless that exists.
func (c compiler) build(name string, options api.BuildOptions) (string, error) {
	file := filepath.Join(c.dir, name)
	if info, err := os.Stat(file); err == nil && info.Size() > 0 { // a power cut can leave it empty
		return file, nil
	}
	options.Bundle, options.Platform, options.AbsWorkingDir = true, api.PlatformNode, "/"
	result := api.Build(options)
	if len(result.Errors) > 0 {
		return "", compileError(result.Errors)
	}
	return c.store(name, result.OutputFiles[0].Contents)
}

// hostScript builds one of the host's own entry points.
func (c compiler) hostScript(entry string) (string, error) {
	sources := map[string]string{}
	var key []string
	files, _ := fs.Glob(hostSources, "host/*") // embedded, so it cannot fail
	for _, file := range files {
		source, _ := hostSources.ReadFile(file)
		sources[path.Base(file)] = string(source)
		key = append(key, string(source))
	}
	embedded := api.Plugin{Name: "host", Setup: func(build api.PluginBuild) {
		build.OnResolve(api.OnResolveOptions{Filter: `\.ts$`}, func(args api.OnResolveArgs) (api.OnResolveResult, error) {
			return api.OnResolveResult{Path: path.Base(args.Path), Namespace: "host"}, nil
		})
		build.OnLoad(api.OnLoadOptions{Filter: ".", Namespace: "host"}, func(args api.OnLoadArgs) (api.OnLoadResult, error) {
			return api.OnLoadResult{Contents: new(sources[args.Path]), Loader: api.LoaderTS}, nil
		})
	}}
	return c.build(entry+"-"+digest(key...)+".mjs", api.BuildOptions{EntryPoints: []string{entry + ".ts"}, Format: api.FormatESModule, Plugins: []api.Plugin{embedded, plainBuiltins}})
}

// plainBuiltins takes Node's own modules as they are. An import of one would read each of
// its exports, and so load all that Node has put off, which is a tenth of its start.
var plainBuiltins = api.Plugin{Name: "builtin", Setup: func(build api.PluginBuild) {
	build.OnResolve(api.OnResolveOptions{Filter: "^node:"}, func(args api.OnResolveArgs) (api.OnResolveResult, error) {
		return api.OnResolveResult{Path: args.Path, Namespace: "builtin"}, nil
	})
	build.OnLoad(api.OnLoadOptions{Filter: ".", Namespace: "builtin"}, func(args api.OnLoadArgs) (api.OnLoadResult, error) {
		return api.OnLoadResult{Contents: new(fmt.Sprintf("module.exports = process.getBuiltinModule(%q)", args.Path))}, nil
	})
}}

// bundle makes one file of an installed library.
func (c compiler) bundle(entry string) (string, error) {
	// npm gives every file the same time, so the folder's tells of a new install.
	info, err := os.Stat(filepath.Dir(entry))
	if err != nil {
		return "", err
	}
	// CommonJS files inside it need a require for Node's own modules.
	banner := map[string]string{"js": `const require = process.getBuiltinModule("module").createRequire(import.meta.url);`}
	return c.build("library-"+digest(entry, info.ModTime().String())+".mjs", api.BuildOptions{EntryPoints: []string{entry}, Format: api.FormatESModule, Banner: banner})
}

// transpile names a file with a CommonJS module, which may await at its top level.
// It keeps one result for each path, so editing a file does not grow the cache.
func (c compiler) transpile(file string) (string, error) {
	source, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	cached := filepath.Join(c.dir, digest(file)+".js")
	stamp := "/*" + digest(string(source)) + "*/"
	if code, err := os.ReadFile(cached); err == nil && bytes.HasPrefix(code, []byte(stamp)) {
		return cached, nil
	}
	result := api.Transform(string(source), transformOptions(file))
	var awaits bool
	if source, awaits = disguiseAwaits(source, result.Errors); awaits {
		result = api.Transform(string(source), transformOptions(file))
		result.Code = bytes.ReplaceAll(result.Code, []byte(awaitDisguise), []byte("await "))
		stamp += awaitsMark
	}
	if len(result.Errors) > 0 {
		return "", compileError(result.Errors)
	}
	code := result.Code
	if bytes.HasPrefix(code, []byte("#!")) {
		copy(code, "//")
	}
	// esbuild lowers import() to require, which cannot load everything; the host's __import can.
	code = bytes.ReplaceAll(code, []byte("Promise.resolve().then(() => __toESM(require("), []byte("Promise.resolve().then(() => (__import("))
	// For `import * as name`, esbuild copies every export, which would load all of Pi. host/supplied.ts marks what needs no copy.
	const toESM = "var __toESM = (mod, isNodeMode, target) => "
	code = bytes.Replace(code, []byte(toESM), []byte(toESM+`mod?.[Symbol.for("pi-dsh.lazy")] ? mod : `), 1)
	return c.store(filepath.Base(cached), append([]byte(stamp), code...))
}

const (
	// awaitDisguise has the length and the precedence of the keyword, and nobody writes it.
	awaitDisguise = "~-~-~"
	// awaitsMark tells host/modules.ts to run the module in an async function.
	awaitsMark = "/*awaits*/"
)

// disguiseAwaits hides each top-level await that esbuild has refused, since it allows none in CommonJS.
func disguiseAwaits(source []byte, problems []api.Message) (_ []byte, found bool) {
	if len(problems) == 0 {
		return source, false
	}
	lines := bytes.Split(source, []byte("\n"))
	for _, problem := range problems {
		if at := problem.Location; strings.HasPrefix(problem.Text, "Top-level await") && at.Line <= len(lines) {
			line := lines[at.Line-1]
			before, rest := line[:min(at.Column, len(line))], line[min(at.Column, len(line)):]
			if bytes.HasPrefix(rest, []byte("await")) && !bytes.HasSuffix(bytes.TrimSpace(before), []byte("for")) {
				copy(rest, awaitDisguise)
				found = true
			}
		}
	}
	return source, found
}

func transformOptions(file string) api.TransformOptions {
	options := api.TransformOptions{
		// Under its own ending, an .mts or .mjs file would get Node's rules for default imports and not Pi's.
		Sourcefile:  strings.NewReplacer(".mts", ".ts", ".mjs", ".js").Replace(file),
		Loader:      api.LoaderTS,
		Format:      api.FormatCommonJS,
		Engines:     []api.Engine{{Name: api.EngineNode, Version: "22.19"}},
		Supported:   map[string]bool{"dynamic-import": false},
		Define:      map[string]string{"import.meta": "__importMeta"},
		TsconfigRaw: `{"compilerOptions": {"experimentalDecorators": true, "useDefineForClassFields": false}}`,
	}
	switch filepath.Ext(file) {
	case ".tsx":
		options.Loader = api.LoaderTSX
	case ".js", ".mjs", ".jsx":
		options.Loader = api.LoaderJSX
	}
	return options
}

func compileError(problems []api.Message) error {
	first := problems[0]
	if at := first.Location; at != nil {
		return fmt.Errorf("%s:%d:%d: %s", at.File, at.Line, at.Column+1, first.Text)
	}
	return errors.New(first.Text)
}
