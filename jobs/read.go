package jobs

import (
	"github.com/pi-dsh/pi-dsh/internal/dotenv"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
)

// Reading is what a job has produced since it was last read.
type Reading struct {
	Status
	Output string `json:"output"`
	// Missed counts the unread bytes before Output that were passed over.
	Missed int64 `json:"missedBytes,omitempty"`
	// Result is what a task returned. It is given once.
	Result string `json:"result,omitempty"`
	// Log is the file that holds the job's output, up to the cap.
	Log string `json:"log"`
}

// Read consumes a job's unread output: the newest 256 KiB of it at most, and
// never part of a character.
func (t *Table) Read(id string) (Reading, error) {
	j, err := t.find(id)
	if err != nil {
		return Reading{}, err
	}
	j.telling.Lock()
	defer j.telling.Unlock()
	r := j.record
	// The last reading may have ended in a key's name, or in a private key.
	wider, size, err := j.readLog(max(j.cursor-secret.MaxSetting, 0), maxTail+secret.MaxSetting)
	if err != nil {
		return Reading{}, err
	}
	size = max(size, j.cursor)
	data := lastBytes(wider, int(min(size-j.cursor, maxTail)))
	if size-j.cursor > int64(len(data)) {
		data = wholeStart(data)
	}
	reading := Reading{Status: r.Status, Missed: size - j.cursor - int64(len(data)), Result: r.Result, Log: j.stem + logSuffix}
	if r.State == Running {
		unfinished := len(wider) - len(firstPart(wider, len(wider)))
		wider, data = wider[:len(wider)-unfinished], data[:max(len(data)-unfinished, 0)]
	} else {
		r.Result, r.Reported = "", true
		t.update(j, r)
	}
	dotenv.LearnPrinted(string(wider))
	j.cursor += reading.Missed + int64(len(data))
	reading.Output = validText(data)
	return reading, nil
}

// Tail returns up to limit bytes of a job's newest output, and consumes nothing.
func (t *Table) Tail(id string, limit int) (string, error) {
	j, err := t.find(id)
	if err != nil {
		return "", err
	}
	data, _, err := j.readLog(0, limit)
	return secret.MaskPassing(validText(wholeEnd(wholeStart(data)))), err // its supervisor may know fewer secrets
}

func (j *job) readLog(from int64, limit int) ([]byte, int64, error) {
	if j.log != nil {
		j.log.publish()
	}
	return readLog(j.stem, from, limit)
}
