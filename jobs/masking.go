package jobs

import (
	"encoding/json"
	"io"
	"os"

	"github.com/pi-dsh/pi-dsh/internal/dotenv"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
)

// maskOutput masks what a command in dir prints.
func maskOutput(out io.Writer, dir string) *secret.Writer {
	return secret.NewCommandWriter(out, func() { dotenv.Search(dir) })
}

// maskLog masks the files of a job in dir for every secret that can be known now, which their writer may not have known.
// The supervisor does it because the session may be gone, and the session because it may know more secrets.
func maskLog(stem, dir string) {
	dotenv.SearchAndLearn(dir, "", "")
	secret.MaskStored(stem + ".")
}

// firstPart returns at most n bytes from the start of p. It ends neither in a character nor in a setting that may hold a key.
func firstPart(p []byte, n int) []byte {
	end, _ := secret.SettingAround(p, min(n, len(p)))
	return wholeEnd(p[:end])
}

// lastPart is [firstPart] for the end of p.
func lastPart(p []byte, n int) []byte {
	if len(p) > n {
		_, start := secret.SettingAround(p, len(p)-n)
		p = p[start:]
	}
	return wholeStart(p)
}

// masking lets a supervisor mask as its starter does. It goes by standard input, which other processes cannot list.
type masking struct {
	Secrets  []secret.Value `json:"secrets"`
	Pending  secret.Pending `json:"pending"`
	Dir      string         `json:"dir"`
	EnvFiles []string       `json:"envFiles"`
}

func adoptMasking(input io.Reader) (masks masking) {
	if json.NewDecoder(input).Decode(&masks) != nil {
		secret.AddEnvironment(os.Environ()) // the starter was killed before it could tell
	}
	for _, value := range masks.Secrets {
		secret.AddValue(value)
	}
	for _, path := range masks.EnvFiles {
		dotenv.Watch(path)
	}
	return masks
}

func (m masking) resume(out io.Writer) *secret.Writer {
	masked := maskOutput(out, m.Dir)
	masked.Resume(m.Pending)
	return masked
}
