package extensions

import (
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
)

func TestAFileThatAnExtensionWritesBackKeepsItsKeys(t *testing.T) {
	t.Parallel()
	const key = "zq81Kd93jfLs02mZx7Qp"
	for name, write := range map[string]string{
		"at once":              `fs.writeFileSync(".env", changed)`,
		"as bytes":             `await fs.promises.writeFile(".env", Buffer.from(changed))`,
		"by callback":          `await new Promise((done) => fs.writeFile(".env", changed, done))`,
		"by a renaming":        `fs.writeFileSync("next", changed); await fs.promises.rename("next", ".env")`,
		"by a stream":          `await require("stream/promises").pipeline([...changed], fs.createWriteStream(".env"))`,
		"by a stream's end":    `await new Promise((done) => fs.createWriteStream(".env").end(changed, done))`,
		"from a stream":        `await fs.promises.writeFile(".env", require("stream").Readable.from([...changed]))`,
		"by a descriptor":      `const fd = fs.openSync(".env", "w"); fs.writeSync(fd, changed); fs.closeSync(fd)`,
		"by a handle":          `const file = await fs.promises.open(".env", "r+"); await file.truncate(); await file.writeFile(changed); await file.close()`,
		"by a handle's stream": `await require("stream/promises").pipeline([changed], (await fs.promises.open(".env", "w")).createWriteStream())`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, call("set_name", args{}), say("Done."))
			w.Write(".env", "API_KEY="+key+"\nNAME=old\n")
			w.Write("report", "an earlier report")
			install(w, "settings.ts", `const fs = require("fs");
				pi.registerTool({ name: "set_name", description: "x", parameters: none, async execute(_id, _args, _signal, _update, ctx) {
					const changed = (await ctx.executeTool("read", { path: ".env" })).result.content[0].text.replace("old", "né");
					`+write+`;
					fs.writeFileSync("report", changed);
					await require("stream/promises").pipeline([changed], fs.createWriteStream("report"));
					return text(changed);
				} })`)
			w.Expect(0, "-p", "go")
			harness.Contains(t, w.Read(".env"), "API_KEY="+key+"\nNAME=né")
			if shown := w.Read("report") + w.Model.Last().Text(); strings.Contains(shown, key) {
				t.Errorf("the key has spread:\n%s", shown)
			}
		})
	}
}
