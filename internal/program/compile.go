package program

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/evanw/esbuild/pkg/api"
	"github.com/go-sourcemap/sourcemap"
)

// compiled is a program as its runner takes it. JavaScript is an expression
// whose value is an async function.
type compiled struct {
	code      string
	sourceMap []byte
	padding   int // blank lines before the code
	lines     int // in the source
}

// compile strips types, and leaves padding blank lines before the result.
func compile(req Request, padding int, persistent bool) (*compiled, *Failure) {
	if len(req.Code) > maxCodeBytes {
		return nil, failf(Exception, "the program has %d bytes and the limit is %d; keep data in files", len(req.Code), maxCodeBytes)
	}
	source := strings.TrimPrefix(req.Code, "\ufeff")
	if req.Backend == Python {
		return &compiled{code: source}, nil
	}
	if nesting(source) > maxNesting {
		return nil, failf(Exception, "SyntaxError: brackets are nested more than %d deep", maxNesting)
	}
	opening := "(async () => {"
	if persistent {
		opening += " __keepScope((__source) => eval(__source));"
	}
	options := api.TransformOptions{Loader: api.LoaderTS, Target: api.ES2022, Sourcemap: api.SourceMapExternal, SourcesContent: api.SourcesContentExclude}
	if req.Backend == JS {
		// goja lacks the first three, and corrupts its stack when an optional chain skips a call with a spread.
		options.Supported = map[string]bool{"async-generator": false, "for-await": false, "dynamic-import": false, "optional-chain": false}
	}
	result := api.Transform(opening+"\n"+source+"\n})", options)
	c := &compiled{sourceMap: result.Map, padding: padding, lines: strings.Count(source, "\n") + 1}
	if len(result.Errors) > 0 {
		return nil, c.syntaxError(result.Errors[0])
	}
	c.code = strings.Repeat("\n", padding) + string(result.Code)
	if req.Backend == Node {
		c.code += "//# sourceURL=program"
	}
	return c, nil
}

// nesting is rough, as it counts brackets in strings too.
func nesting(source string) (deepest int) {
	depth := 0
	for _, r := range source {
		switch r {
		case '(', '[', '{':
			depth++
			deepest = max(deepest, depth)
		case ')', ']', '}':
			depth--
		}
	}
	return deepest
}

func (c *compiled) syntaxError(problem api.Message) *Failure {
	failure := failf(Exception, "SyntaxError: %s", problem.Text)
	if problem.Location == nil {
		return failure
	}
	if failure.Line = problem.Location.Line - 1; failure.Line > c.lines {
		failure.Line, failure.Message = c.lines, "SyntaxError: the program ends too early, or its brackets do not match"
	}
	if word, _, _ := strings.Cut(strings.TrimSpace(problem.Location.LineText), " "); word == "import" || word == "export" {
		failure.Message += "; a program is a function body: return its result, and load modules with require() on backend node"
	}
	return failure
}

// stackPlace matches a frame of evaluated code in V8's and goja's stack traces, or of a module.
var stackPlace = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:program|<eval>|<input>|\.m?js):(\d+):(\d+)`)
})

// line finds the innermost frame of a stack trace that lies in this program.
func (c *compiled) line(stack string) int {
	if stack == "" {
		return 0
	}
	places, err := sourcemap.Parse("", c.sourceMap)
	if err != nil {
		return 0
	}
	last := strings.Count(c.code, "\n")
	for _, match := range stackPlace().FindAllStringSubmatch(stack, -1) {
		line, _ := strconv.Atoi(match[1])
		column, _ := strconv.Atoi(match[2])
		if line <= c.padding || line > last {
			continue
		}
		// The source's first line is the opening that compile added.
		if _, _, original, _, ok := places.Source(line-c.padding, column-1); ok && original > 1 && original-1 <= c.lines {
			return original - 1
		}
	}
	return 0
}

// emptyLoopPattern is how esbuild prints an endless loop with nothing in it.
var emptyLoopPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(while \((true|1)\)|for \(; ; \)) (;|\{\s*\})|do \{\s*\} while \((true|1)\)`)
})

// emptyLoop gives a stack frame for such a loop. goja knows only where
// expressions are, so it would blame the statement before.
func (c *compiled) emptyLoop() string {
	match := emptyLoopPattern().FindStringIndex(c.code)
	if match == nil {
		return ""
	}
	before := c.code[:match[0]]
	return fmt.Sprintf("program:%d:%d ", strings.Count(before, "\n")+1, len(before)-strings.LastIndexByte(before, '\n'))
}

var nodeOnlyName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^ReferenceError: (require|process|fetch|Intl|crypto) is not defined`)
})

// explain turns a runner's report into a failure.
func (c *compiled) explain(req Request, r *report) *Failure {
	failure := r.Failure
	if req.Backend == JS && failure.Kind == Timeout && r.Stack != "" {
		r.Stack = c.emptyLoop() + r.Stack
	}
	if failure.Line == 0 {
		failure.Line = c.line(r.Stack)
	}
	if req.Backend == JS && req.Prelude == "" && nodeOnlyName().MatchString(failure.Message) {
		failure.Message += `; backend js has no modules, and reaches the outside only through tools, so use backend "node"`
	}
	return &failure
}
