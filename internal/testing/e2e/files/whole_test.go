package files

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func littleEndian(s string) string {
	var stored []byte
	for _, unit := range utf16.Encode([]rune(s)) {
		stored = append(stored, byte(unit), byte(unit>>8))
	}
	return string(stored)
}

func bigEndian(s string) string {
	stored := []byte(littleEndian(s))
	for i := 0; i < len(stored); i += 2 {
		stored[i], stored[i+1] = stored[i+1], stored[i]
	}
	return string(stored)
}

// savedForms are ways to store one text.
var savedForms = map[string]func(string) string{
	"plain":     func(s string) string { return s },
	"bom":       func(s string) string { return "\uFEFF" + s },
	"crlf":      func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
	"notepad":   func(s string) string { return littleEndian("\uFEFF" + strings.ReplaceAll(s, "\n", "\r\n")) },
	"utf-16-be": func(s string) string { return bigEndian("\uFEFF" + s) },
}

func TestRewritingKeepsTheForm(t *testing.T) {
	w, live := open(t)
	for name, save := range savedForms {
		w.Write(name, save("é one\n😀 two\n"))
		equal(t, live.ToolOK("grep", args{"pattern": "^é one$", "path": name, "context": 1}), name+":1: é one\n"+name+"-2- 😀 two")
		live.ToolOK("edit", change(name, "one", "1\n1½"))
		equal(t, w.Read(name), save("é 1\n1½\n😀 two\n"))
		equal(t, strings.ReplaceAll(live.ToolOK("read", args{"path": name}), "\r", ""), "é 1\n1½\n😀 two\n")
		live.ToolOK("write", args{"path": name, "content": "new\ntext\n"})
		equal(t, w.Read(name), save("new\ntext\n"))
	}
	live.ToolOK("write", args{"path": "crlf", "content": "new\ntext\n"})
	equal(t, w.Read("crlf"), "new\ntext\n")

	w.Write("mixed", "a\r\nb\nc\r\n")
	live.ToolOK("read", args{"path": "mixed"})
	live.ToolOK("write", args{"path": "mixed", "content": "a\nB\nc\n"})
	equal(t, w.Read("mixed"), "a\r\nB\nc\r\n")
}

func TestOnlyAWholeReadAllowsAWrite(t *testing.T) {
	w, live := open(t)
	refused := func(path string, parts ...string) {
		t.Helper()
		before := w.Read(path)
		live.ToolFails("write", args{"path": path, "content": "x"}, parts...)
		equal(t, w.Read(path), before)
	}
	w.Write("long", "first\n"+strings.Repeat("x\n", 2500))
	live.ToolOK("grep", args{"pattern": "first"})
	refused("long", "offset=1")
	live.ToolOK("read", args{"path": "long", "limit": 5})
	live.ToolOK("edit", change("long", "first", "1st"))
	refused("long", "only part")
	live.ToolOK("read", args{"path": "long", "offset": 2001})
	live.ToolOK("read", args{"path": "long", "limit": 1999})
	refused("long", "offset=2000")
	live.ToolOK("read", args{"path": "long", "offset": 2000, "limit": 1})
	live.ToolOK("write", args{"path": "long", "content": "x"})

	for name, content := range map[string]string{
		"wide": strings.Repeat("x", 60_000), "latin-1": "caf\xe9 one\n", "binary": "a\x00b", "cut-utf-16": littleEndian("\uFEFFab") + "c",
	} {
		w.Write(name, content)
		live.ToolOK("read", args{"path": name})
		refused(name, name)
	}
	live.ToolFails("edit", change("latin-1", "one", "thé"), "iconv")
	live.ToolOK("edit", change("latin-1", "one", "two"))
	equal(t, w.Read("latin-1"), "caf\xe9 two\n")
}

func TestAReadAllowsAWriteOnlyOnceTheModelHasSeenIt(t *testing.T) {
	t.Parallel()
	readAndWrite := func(path string) modeltest.Reply {
		return modeltest.Call("read", args{"path": path}).Call("write", args{"path": path, "content": "new"})
	}
	w := harness.New(t, modeltest.Replies(readAndWrite("once"), readAndWrite("twice"), readAndWrite("twice"), modeltest.Say("done")))
	w.Sh("printf old >once; printf old >twice")
	w.Expect(0, "-p", "go")
	equal(t, w.Read("once")+" "+w.Read("twice"), "old new")
}

func TestAProgramThatMisusesReadLosesNoFile(t *testing.T) {
	t.Parallel()
	rewrite := func(content string) modeltest.Reply {
		return modeltest.Call("run_code", args{"code": `const read = tools.read({path: "a"}), text = await read; await tools.write({path: "a", content: ` + content + `})`})
	}
	w := harness.New(t, modeltest.Replies(rewrite(`read + "two"`), rewrite(`"zero\n" + text.content`), rewrite(`await tools.bash({command: "cat a"}) + "two"`), rewrite(`text + "x = undefined"`), modeltest.Say("done")))
	w.Write("a", "one\n")
	w.Expect(0, "-p", "go")
	equal(t, w.Read("a"), "one\nx = undefined")
}

func TestAReadThatHasLeftTheContextAllowsNoWrite(t *testing.T) {
	t.Parallel()
	read := func(path string) modeltest.Reply { return modeltest.Call("read", args{"path": path}) }
	write := func(path string) modeltest.Reply { return modeltest.Call("write", args{"path": path, "content": "x"}) }
	crowding := modeltest.Reply{}.WithUsage(modeltest.Usage{Input: 70_000})
	for range 6 {
		crowding = crowding.Call("ls", nil)
	}
	w := harness.New(t, modeltest.Replies(
		read("pruned"), read("short"), read("summarised"), crowding, write("pruned"), write("short"), read("pruned"), modeltest.Say("Read."),
		modeltest.Summary("A summary."), write("summarised"), read("pruned"), write("pruned"), modeltest.Say("Done."),
	), func(m *config.Model) { m.ContextWindow = 100_000 })
	w.Write("pruned", strings.Repeat("a line of some length\n", 1900))
	w.Write("short", "a\n")
	w.Write("summarised", "a\n")
	live := w.Open(roster.Options{})
	live.Prompt("go")
	harness.Contains(t, w.Model.Requests()[5].Last().Text, "write would lose")
	live.Type("/compact")
	live.Prompt("go on")
	equal(t, w.Read("short")+w.Read("summarised")+w.Read("pruned"), "xa\nx")
}

func TestAProgramReadsAllOrFails(t *testing.T) {
	t.Parallel()
	const program = `for (const path of (await tools.ls({})).paths) {
		try { await tools.write({path, content: (await tools.read({path})).replace("old", "new")}) } catch (e) { console.log(path, "threw") }
	}
	return await tools.read({path: "plain", offset: 2, limit: 2})`
	w := harness.New(t, modeltest.Replies(modeltest.Call("run_code", args{"code": program, "description": "replace"}), modeltest.Say("done")))
	text := func(word string) string { return word + strings.Repeat("\nline", 2500) + strings.Repeat("x", 60_000) }
	for name, save := range savedForms {
		w.Write(name, save(text("old")))
	}
	w.Write("latin-1", "old caf\xe9")
	w.Write("binary", "old\x00")
	w.Open(roster.Options{}).Prompt("go")
	for name, save := range savedForms {
		equal(t, w.Read(name), save(text("new")))
	}
	equal(t, w.Read("latin-1")+w.Read("binary"), "old caf\xe9old\x00")
	equal(t, w.Entries("message")[2].Get("message.content.0.text").Str, "binary threw\nlatin-1 threw\n"+`"line\nline\n"`)
}

func TestAProgramSearchesAllOrFails(t *testing.T) {
	t.Parallel()
	const program = `const size = (found) => (found.matches ?? found.paths).length + (found.truncated ? "+" : "")
	return [
		size(await tools.grep({pattern: "word", path: "many"})), size(await tools.grep({pattern: "word", path: "many", limit: 200})),
		size(await tools.find({pattern: "*", path: "folder"})), size(await tools.ls({path: "folder"})),
		await tools.grep({pattern: "word", path: "huge"}).then(size, (e) => e.message),
	].join(" ")`
	w := harness.New(t, modeltest.Replies(modeltest.Call("run_code", args{"code": program}), modeltest.Say("done")))
	w.Write("many", strings.Repeat("a word\n", 9000))
	w.Write("huge", strings.Repeat(strings.Repeat("word ", 90)+"\n", 20_000))
	w.Sh("mkdir folder; cd folder; touch $(seq 1100)")
	w.Expect(0, "-p", "go")
	harness.Contains(t, w.Model.Last().Results()[0].Text, `"9000 200+ 1100 1100 `, "8 MiB")
}

func TestAProgramChangesEveryMatchAtOnceAndIsToldWhatItSwallowed(t *testing.T) {
	t.Parallel()
	const program = `const { matches } = await tools.grep({pattern: "old"})
	const replace = (path, oldText) => tools.edit({path, edits: [{oldText, newText: "new"}]})
	await Promise.allSettled(matches.map(({path}) => replace(path, "absent").catch(() => replace(path, "old"))))
	return "all changed"`
	w := harness.New(t, modeltest.Replies(modeltest.Call("run_code", args{"code": program}), modeltest.Say("done")))
	w.Sh("for i in $(seq 200); do echo old > $i; done; echo old old > twice")
	w.Expect(0, "-p", "go")
	harness.Contains(t, w.Model.Last().Results()[0].Text, "all changed", "failed to change 1 file; the first: twice is unchanged")
	equal(t, w.Sh("grep -l old *"), "twice")
}

func TestAProgramsWritesLoseNothing(t *testing.T) {
	t.Parallel()
	const prelude = `const path = "f", read = () => tools.read({path}), write = (content) => tools.write({path, content})
	const raise = (text, word) => text.replace(word, word.toUpperCase());`
	for name, tt := range map[string]struct{ program, told, want string }{
		"a field that is missing": {`await write((await tools.bash({command: "sort f"})).stdout + "\n")`, `"undefined" in place`, "a\nb\n"},
		"below a header":          {`await write("// header\n" + (await read()).content + "\n")`, `"undefined" in place`, "a\nb\n"},
		"once for each match": {
			`const texts = await Promise.all([read(), read()]); await Promise.allSettled([write(raise(texts[0], "a")), write(raise(texts[1], "b"))])`,
			"would take back", "A\nb\n",
		},
		"one after the other": {`await read(); for (const word of "ab") await write(raise(await read(), word))`, "no output", "A\nB\n"},
		"building on its own": {`await read(); let text = await read(); for (const word of "ab") await write(text = raise(text, word))`, "no output", "A\nB\n"},
		"put back":            {`await read(); const text = await read(); await write(raise(text, "a")); await write(text)`, "no output", "a\nb\n"},
		"put back in another way": {
			`for (const word of "abb") { await write(word + "\n" + await read()); await tools.edit({path, edits: [{oldText: word + "\na\n", newText: "a\n"}]}) }
			await write("c\n" + await read())`,
			"no output", "c\na\nb\n",
		},
		"variants that are tested": {
			`await read(); const text = await read(); for (const word of "ab") { await write(raise(text, word)); await tools.bash({command: "true"}) }`,
			"no output", "a\nB\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, modeltest.Replies(modeltest.Call("read", args{"path": "f"}), modeltest.Call("run_code", args{"code": prelude + tt.program}), modeltest.Say("done")))
			w.Write("f", "a\nb\n")
			w.Expect(0, "-p", "go")
			harness.Contains(t, w.Model.Last().Results()[0].Text, tt.told)
			equal(t, w.Read("f"), tt.want)
		})
	}
}

func TestWritesThatRaceNeverLoseALineUntold(t *testing.T) {
	t.Parallel()
	const program = `let lost = 0
	for (const path of (await tools.ls({})).paths) {
		const raise = async (word) => tools.write({path, content: (await tools.read({path})).replace(word, word.toUpperCase())})
		const ends = await Promise.allSettled([raise("a"), raise("b")])
		if (ends.every((end) => end.status == "fulfilled") && await tools.read({path}) != "A\nB\n") lost++
	}
	return "lost " + lost`
	w := harness.New(t, modeltest.Replies(modeltest.Call("run_code", args{"code": program}), modeltest.Say("done")))
	w.Sh(`for i in $(seq 100); do printf 'a\nb\n' > $i; done`)
	w.Expect(0, "-p", "go")
	harness.Contains(t, w.Model.Last().Results()[0].Text, `"lost 0"`)
}

func TestANameKeepsItsUnicodeForm(t *testing.T) {
	w, live := open(t)
	const stored, typed = "cafe\u0301/re\u0301sume\u0301.md", "café/résumé.md"
	w.Write(stored, "one")
	live.ToolFails("write", args{"path": typed, "content": "two"}, "FS_NOT_OBSERVED")
	live.ToolOK("read", args{"path": typed})
	live.ToolOK("write", args{"path": typed, "content": "two"})
	live.ToolOK("write", args{"path": "café/new", "content": ""})
	w.Write("at\u202f9.txt", "one")
	live.ToolOK("read", args{"path": "at 9.txt"})
	live.ToolOK("write", args{"path": "at 9.txt", "content": "two"})
	equal(t, live.ToolOK("find", args{"pattern": "*"}), "at\u202f9.txt\ncafe\u0301/\ncafe\u0301/new\n"+stored)
	equal(t, live.ToolOK("find", args{"pattern": "résumé.*"}), stored)
	equal(t, w.Read(stored), "two")
}

func TestWhatASearchShowsCanBeUsed(t *testing.T) {
	w, live := open(t)
	for i, path := range []string{"docs/a", "~/b", "@c", "docs/two\nlines", w.Home + "/outside"} {
		word := fmt.Sprint("word", i)
		w.Write(path, word)
		root := w.Path(path)[:strings.LastIndexByte(w.Path(path), '/')]
		shown, _, _ := strings.Cut(live.ToolOK("grep", args{"pattern": word, "path": root}), ":1:")
		live.ToolOK("edit", change(shown, word, "changed"))
		equal(t, live.ToolOK("read", args{"path": shown})+w.Read(path), "changedchanged")
	}
	w.Write("later", "word")
	live.ToolOK("grep", args{"pattern": "word"})
	w.Write("later", "word, and more")
	live.ToolFails("edit", change("later", "word", "x"), "FS_STALE_VERSION")
}

func TestASearchNamesWhatItSkipped(t *testing.T) {
	w, live := open(t)
	w.Write("unmarked", littleEndian("a word"))
	w.Write("unrelated", "\x00\x01")
	w.Write("latin-1", "caf\xe9")
	w.Write(w.Home+"/shared/file", "word")
	w.Sh("ln -s " + w.Home + "/shared linked; ln -s latin-1 alias")
	equal(t, live.ToolOK("grep", args{"pattern": "word|café"}), "No matches.\n\n[Binary files that may match (use grep -a in bash): unmarked. "+
		"Not UTF-8, so only their ASCII could match: latin-1. Links, searched only if given as path: linked.]")
	equal(t, live.ToolOK("grep", args{"pattern": "word", "path": "linked"}), "linked/file:1: word")
}

func TestAMisunderstoodSearchIsNoProofOfAbsence(t *testing.T) {
	w, live := open(t)
	w.Write("a.ts", "word")
	harness.Contains(t, live.ToolOK("grep", args{"pattern": "word", "glob": "*.ts,*.js"}), "No file was searched")
	harness.Contains(t, live.ToolOK("grep", args{"pattern": `word\|other`}), "write |")
	equal(t, live.ToolOK("grep", args{"pattern": "other", "glob": "*.ts"}), "No matches.")
}

func TestGrepFindsAccentsInEitherForm(t *testing.T) {
	w, live := open(t)
	w.Write("f", "un café noir\nun cafe\u0301 noir\nun cafe noir\n")
	for _, search := range []args{{"pattern": "café n"}, {"pattern": "cafe\u0301", "literal": true}, {"pattern": `\bCAFÉ+ `, "ignoreCase": true}} {
		equal(t, live.ToolOK("grep", search), "f:1: un café noir\nf:2: un cafe\u0301 noir")
	}
}

func TestWhatOnlyAProgramHasSeenAllowsTheModelNoWrite(t *testing.T) {
	t.Parallel()
	program := func(code string) modeltest.Reply { return modeltest.Call("run_code", args{"code": code}) }
	read := modeltest.Call("read", args{"path": "a"})
	write := modeltest.Call("write", args{"path": "a", "content": "new"})
	const count, add = `return (await tools.read({path: "a"})).length`, `await tools.write({path: "a", content: await tools.read({path: "a"}) + "er"})`
	const replace = `await tools.write({path: "a", content: "new"})`
	for name, tt := range map[string]struct {
		replies []modeltest.Reply
		want    string
	}{
		"a program read it":                  {[]modeltest.Reply{program(count), write}, "old"},
		"a program rewrote it":               {[]modeltest.Reply{read, program(add), write}, "older"},
		"the model has yet to see its read":  {[]modeltest.Reply{read.Call("run_code", args{"code": replace})}, "old"},
		"the model's own read still counts":  {[]modeltest.Reply{read, program(count), write}, "new"},
		"the model reads it when told to":    {[]modeltest.Reply{program(count), write, read, write}, "new"},
		"the model may edit":                 {[]modeltest.Reply{program(count), modeltest.Call("edit", change("a", "old", "new"))}, "new"},
		"a later program may write":          {[]modeltest.Reply{program(count), program(replace)}, "new"},
		"a program may use the model's read": {[]modeltest.Reply{read, program(replace)}, "new"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, modeltest.Replies(append(tt.replies, modeltest.Say("done"))...))
			w.Write("a", "old")
			w.Expect(0, "-p", "go")
			equal(t, w.Read("a"), tt.want)
		})
	}
}
