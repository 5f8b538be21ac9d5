package code

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

// undeclaredBytes bounds the declarations of tools that were kept out of the
// request on purpose, such as a large MCP server's; past it they are only named.
const undeclaredBytes = 8 << 10

// declarationCache spares each request the work of typing the same tools again.
type declarationCache struct {
	mu                 sync.Mutex
	callable, declared []*agent.Tool
	text               string
}

func (c *declarationCache) get(callable, declared []*agent.Tool) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Equal(callable, c.callable) || !slices.Equal(declared, c.declared) {
		c.callable, c.declared, c.text = callable, declared, declarations(callable, declared)
	}
	return c.text
}

// declarations tells of the callable tools whatever the request does not already.
func declarations(callable, declared []*agent.Tool) string {
	var known []*agent.Tool
	var members, onlyNamed []string
	room := undeclaredBytes
	for _, t := range callable {
		if slices.Contains(declared, t) {
			known = append(known, t)
			continue
		}
		member := declare(t)
		if t.Exposure == agent.Undeclared {
			if room -= len(member); room < 0 {
				onlyNamed = append(onlyNamed, t.Name)
				continue
			}
		}
		members = append(members, member)
	}

	var out strings.Builder
	if len(known) > 0 {
		out.WriteString("\nYour other tools take the same arguments here")
		if closed := modelOnlyNames(declared); closed != "" {
			out.WriteString(" (not callable: " + closed + ")")
		}
		out.WriteString(" and give their text" + resultTypes(known))
	}
	if len(members) > 0 {
		out.WriteString("\ndeclare const tools: {\n" + strings.Join(members, "\n") + "\n}")
	}
	if len(onlyNamed) > 0 {
		out.WriteString("\nAlso callable: " + strings.Join(onlyNamed, ", "))
	}
	return out.String()
}

func modelOnlyNames(declared []*agent.Tool) string {
	var names []string
	for _, t := range declared {
		if t.Exposure == agent.ModelOnly && t.Name != toolName {
			names = append(names, t.Name)
		}
	}
	return strings.Join(names, ", ")
}

// resultTypes lists the structured results, with tools of one type on one line.
func resultTypes(tools []*agent.Tool) string {
	var types []string
	names := map[string][]string{}
	for _, t := range tools {
		if result := resultType(t); result != "string" {
			if names[result] == nil {
				types = append(types, result)
			}
			names[result] = append(names[result], t.Name)
		}
	}
	if types == nil {
		return "."
	}
	lines := []string{", except:"}
	for _, result := range types {
		lines = append(lines, strings.Join(names[result], ", ")+": "+result)
	}
	return strings.Join(lines, "\n")
}

func resultType(t *agent.Tool) string {
	switch {
	case t.Returns != nil:
		return typeScript(agent.SchemaOfType(t.Returns))
	case t.Foreign:
		return "unknown" // it may give structured content
	}
	return "string"
}

func declare(t *agent.Tool) string {
	args := "args: " + typeScript(t.Schema)
	if args == "args: {}" {
		args = ""
	}
	return fmt.Sprintf("%s\n%s(%s): Promise<%s>", comment(t.Spec().Description), propertyName(t.Name), args, resultType(t))
}

func comment(doc string) string {
	return "/** " + strings.ReplaceAll(text.OneLine(doc), "*/", `*\/`) + " */"
}
