package agent

import (
	"regexp"
	"slices"
	"sort"
	"strings"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/tidwall/gjson"
)

const (
	// maxWrapper is how many bytes of wrapper may part a tool's name from its arguments, or those from the reply's end.
	maxWrapper = 200
	// maxCallsTried bounds how many would-be calls are read over the same text, so that time grows only with its length.
	maxCallsTried = 64
)

// The parts of a wrapper, whichever chat template it is from.
const (
	wrapperTag    = `<[^<>\n]*>|\]<\]\w+\[>\[|\[/?\w+\]|\[e~\[`
	wrapperString = `"[^"\n]*"|'[^'\n]*'`
	wrapperWord   = `[A-Z_]{4,}|(?i:tool|function|action|call|name|id|type|with|arguments?|args|param(?:eter)?s?|input|json|code|default_api|print)s?`
)

func pattern(source string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(source) })
}

var (
	// onlyWrapper matches text that says nothing. Words of a sentence, or of a program, do not match.
	onlyWrapper = pattern(`^(?:` + wrapperTag + `|` + wrapperString + `|` + wrapperWord + `|[^\pL;?!])*$`)
	// wrapperEnd is as onlyWrapper, for what follows a call's arguments.
	wrapperEnd = pattern(`^["']?(?:` + wrapperTag + `|` + wrapperString + `|[A-Z_]{4,}|null|true|false|[\d\s,:;)\]}<>/|])*$`)
	identifier = pattern(`[A-Za-z][\w-]*`)
	// listStart matches the start of named arguments in brackets, as in JSON or Python, or of none.
	listStart = pattern(`\{\s*(?:\}|\\?["']\w+\\?["']\s*:)|[({]\s*\w+\s*[:=]\s*(?:["'\[{<\d]|(?i:true|false))`)
	listKey   = pattern(`^\s*\\?["']?(\w+)\\?["']?\s*[:=]`)
	// elementKey matches a name as a tag, as an attribute or its value, or as a tag's whole text.
	elementKey = pattern(`<(?:\w+:)?(\w+)>|["'=](\w+)["'>]|\s(\w+)=|(\w+)\s*</`)
	listItem   = pattern(`^\s*(?:[-*+]|\d+[.)]) `)
	lineKey    = pattern(`^[\s*-]*(\w+)\**:`)
	// plainCall matches a last line that is a call with one argument, or none, and no name for it.
	plainCall = pattern(`(?:^|\n)\[?([\w-]+)\((".*"|'.*')?\)\]?$|(?:^|\n)<([\w-]+)>([^<>]+)</[\w-]+>$`)
)

// hasCallShape reports whether text has one of the tools' names with arguments that fit its schema, in any wrapper,
// at its end or on lines of their own. A model that stops there waits for a result, and one that goes on makes it up.
func hasCallShape(text string, tools []*Tool) bool {
	if len(tools) == 0 {
		return false
	}
	body := strings.TrimSpace(strings.TrimSuffix(text, "```"))
	shape := callShape{text: body, endsInFence: body != text, isJSON: gjson.Valid(text), tools: tools}
	shape.named, shape.lines = shape.findMentions(), lineStartsOf(body)
	return shape.endsInPlainCall() || shape.hasList() || shape.hasElementsOrLines()
}

// callShape is a reply that is searched for a call.
type callShape struct {
	text        string // less the mark of a closing fence
	endsInFence bool
	isJSON      bool
	tools       []*Tool
	named       []mention
	lines       lineStarts
}

// mention is a place where the text names a tool.
type mention struct {
	schema     *jsonschema.Schema
	start, end int
}

// schemaOf finds the tool that a word names. Models change a name's case, and add to it, as in execute_bash or read_file.
func (c callShape) schemaOf(word string) *jsonschema.Schema {
	first, rest, _ := strings.Cut(word, "_")
	for _, name := range []string{word, first, rest} {
		if i := slices.IndexFunc(c.tools, func(t *Tool) bool { return len(t.Name) == len(name) && strings.EqualFold(t.Name, name) }); i >= 0 {
			if resolved, err := ResolveSchema(c.tools[i].Schema); err == nil {
				return resolved.Schema()
			}
			return nil
		}
	}
	return nil
}

func (c callShape) findMentions() (found []mention) {
	for _, at := range identifier().FindAllStringIndex(c.text, -1) {
		if schema := c.schemaOf(c.text[at[0]:at[1]]); schema != nil {
			found = append(found, mention{schema, at[0], at[1]})
		}
	}
	return found
}

// mentions gives those that start in a range.
func (c callShape) mentions(from, to int) []mention {
	countBefore := func(offset int) int {
		return sort.Search(len(c.named), func(i int) bool { return c.named[i].start >= offset })
	}
	return c.named[countBefore(from):countBefore(to)]
}

// fits reports whether keys are a schema's arguments. One may be a stranger, such as the key of the tool's name.
func fits(schema *jsonschema.Schema, keys []string) bool {
	known := 0
	for _, key := range keys {
		if schema.Properties[key] != nil {
			known++
		}
	}
	return hasRequired(schema, keys) && len(keys)-known <= min(known, 1)
}

func hasRequired(schema *jsonschema.Schema, keys []string) bool {
	return !slices.ContainsFunc(schema.Required, func(name string) bool { return !slices.Contains(keys, name) })
}

// isMade reports whether the call that starts here is one, and not a quotation or an item of a report.
// If words follow, it must open its line. A fence does not quote it if it is all of the reply's last.
func (c callShape) isMade(start int, endsReply bool) bool {
	line := c.lines.before(start)
	lead := c.text[line.offset:start]
	if !endsReply && len(lead) > maxWrapper {
		return false
	}
	if at := line.after(lead); at.fence != "" && !at.fenceInCode {
		return endsReply && len(at.fence) == len("```") && opensCall(strings.TrimSpace(c.text[at.codeStart:start])) && !strings.Contains(c.text[start:], "\n"+at.fence)
	}
	if isQuotedInLine(lead) || listItem().MatchString(lead) && !nameLabel().MatchString(lead) {
		return false
	}
	return endsReply || !strings.HasPrefix(lead, "    ") && !strings.ContainsAny(lead[:min(len(lead), 1)], "\t#|") && opensCall(lead)
}

// opensCall reports whether code is only the start of a wrapper, which may end within a tag or a string.
func opensCall(code string) bool {
	return len(code) <= maxWrapper && slices.ContainsFunc([]string{"", `"`, "'", ">"}, func(closer string) bool { return onlyWrapper().MatchString(code + closer) })
}

func (c callShape) endsInPlainCall() bool {
	if c.endsInFence || !strings.ContainsAny(c.text[max(len(c.text)-1, 0):], ")]>") {
		return false
	}
	unquoted, _, _ := splitQuotes(c.text)
	parts := plainCall().FindStringSubmatch(unquoted)
	if parts == nil {
		return false
	}
	schema := c.schemaOf(parts[1] + parts[3])
	if parts[2]+parts[4] == "" {
		return schema != nil && len(schema.Required) == 0
	}
	return schema != nil && len(schema.Properties) > 0 && len(schema.Required) <= 1
}

// hasList looks for arguments in brackets. The tool's name comes before them, after them or among them.
func (c callShape) hasList() bool {
	madeAt := map[int]bool{} // many lists may be near one name
	isMade := func(start int, endsReply bool) bool {
		if endsReply {
			return c.isMade(start, true)
		}
		if _, known := madeAt[start]; !known {
			madeAt[start] = c.isMade(start, false)
		}
		return madeAt[start]
	}
	var around []int // the ends of the lists that have been read and are still open
	for _, at := range listStart().FindAllStringIndex(c.text, -1) {
		open := at[0]
		if around = slices.DeleteFunc(around, func(end int) bool { return end <= open }); len(around) == maxCallsTried {
			continue
		}
		keys, end := readList(c.text, open)
		around = append(around, end)
		endsReply := len(c.text)-end <= maxWrapper && wrapperEnd().MatchString(c.text[end:])
		restOfLine, _, _ := strings.Cut(c.text[end:min(end+maxWrapper, len(c.text))], "\n")
		if !endsReply && (c.isJSON || !wrapperEnd().MatchString(restOfLine)) {
			continue
		}
		for _, m := range slices.Concat(c.mentions(open-maxWrapper, open+maxWrapper), c.mentions(end, end+maxWrapper)) {
			if fits(m.schema, keys) && isMade(min(m.start, open), endsReply) && c.namesList(m, open, end) {
				return true
			}
		}
	}
	return false
}

// namesList reports whether a mention is the name that goes with the list from open to end.
func (c callShape) namesList(m mention, open, end int) bool {
	if m.end <= open {
		between := strings.TrimLeft(c.text[m.end:open], `"'`)
		return len(between) <= maxWrapper && !strings.Contains(between, ".") && !strings.Contains(between, "}") && opensCall(between)
	}
	// The name is a value of its own. Among the arguments it could be mere data, so some must be required.
	key, isValue := strings.CutSuffix(c.text[:m.start], `"`)
	isValue = isValue && strings.HasPrefix(c.text[m.end:], `"`) && strings.HasSuffix(strings.TrimSpace(key), `":`)
	return isValue && (m.start >= end || len(m.schema.Required) > 0 && !strings.ContainsAny(c.text[open+1:m.start], "{["))
}

// readList gives the keys of the bracketed list at open, and its end. The list need not parse, nor be closed.
func readList(text string, open int) (keys []string, end int) {
	depth, quote := 0, byte(0)
	for i := open; i < len(text); i++ {
		char := text[i]
		switch {
		case char == '\\':
			i++
		case quote != 0:
			if char == quote {
				quote = 0
			}
			continue
		case char == '"', char == '\'':
			quote = char
		case char == '(', char == '[', char == '{':
			depth++
		case char == ')', char == ']', char == '}':
			if depth--; depth == 0 {
				return keys, i + 1
			}
		}
		if i == open || char == ',' && depth == 1 {
			if key := listKey().FindStringSubmatch(text[i+1 : min(i+maxWrapper, len(text))]); key != nil {
				keys = append(keys, key[1])
			}
		}
	}
	return keys, len(text)
}

// hasElementsOrLines looks for arguments that follow the tool's name as XML, or as lines of "key: value".
func (c callShape) hasElementsOrLines() bool {
	endsInTag := strings.HasSuffix(strings.TrimSuffix(c.text, "[e~["), ">")
	lastKeys := sync.OnceValue(func() map[string]int { return lastElementKeys(c.text) })
	tried := 0
	for _, m := range c.named {
		lead, rest := lastLine(c.text[max(m.start-maxWrapper, 0):m.start]), c.text[m.end:]
		var keys []string
		endsReply := true
		switch {
		case markupAfterName().MatchString(rest) && nameInMarkup().MatchString(lead):
			keys, endsReply = elementKeys(m.schema, rest[:min(len(rest), 2*maxWrapper)]), endsInTag
			for _, name := range m.schema.Required { // which may follow a long value
				if len(keys) > 0 && lastKeys()[name] >= m.end {
					keys = append(keys, name)
				}
			}
		case strings.HasPrefix(strings.TrimLeft(rest, " *"), "\n") && nameLabel().MatchString(lead):
			keys = lineKeys(m.schema, strings.TrimLeft(rest, " *\n"))
		default:
			continue
		}
		if len(keys) > 0 && hasRequired(m.schema, keys) && c.isMade(m.start, endsReply) {
			return true
		}
		if tried++; tried > maxCallsTried {
			break
		}
	}
	return false
}

var (
	nameInMarkup    = pattern(`(?:[<>]|=["']?|^)(?:\w+[.:])?$`)
	markupAfterName = pattern(`^(?:["']|\s*[<>]|\s+\w+=)`)
	nameLabel       = pattern(`(?i)^[\s*-]*(?:tool|action|function|name)(?:[ _](?:name|call))?[*:]+ *$`)
)

// elementKeys gives the schema's arguments that markup names, if no more than a wrapper comes before the first.
func elementKeys(schema *jsonschema.Schema, markup string) (keys []string) {
	for _, at := range elementKey().FindAllStringSubmatchIndex(markup, -1) {
		key := string(elementKey().ExpandString(nil, "$1$2$3$4", markup, at))
		if schema.Properties[key] == nil {
			continue
		}
		between := markup[:at[0]]
		if end := strings.IndexAny(between, "<>"); end < 0 || between[end] == '>' { // the name is within a tag
			between = "<" + between
		}
		if len(keys) == 0 && !opensCall(between) {
			return nil
		}
		keys = append(keys, key)
	}
	return keys
}

// lastElementKeys gives where markup names each key for the last time.
func lastElementKeys(markup string) map[string]int {
	last := map[string]int{}
	for _, at := range elementKey().FindAllStringSubmatchIndex(markup, -1) {
		last[string(elementKey().ExpandString(nil, "$1$2$3$4", markup, at))] = at[0]
	}
	return last
}

// lineKeys gives the schema's arguments that begin lines, if every other line is a wrapper or indented.
func lineKeys(schema *jsonschema.Schema, lines string) (keys []string) {
	for line := range strings.Lines(lines) {
		key := lineKey().FindStringSubmatch(line)
		switch {
		case key != nil && schema.Properties[key[1]] != nil:
			keys = append(keys, key[1])
		case len(keys) > 0 && strings.HasPrefix(line, " "), onlyWrapper().MatchString(line):
		default:
			return nil
		}
	}
	return keys
}
