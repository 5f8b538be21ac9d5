package secret

import (
	"fmt"
	"maps"
	"strings"
)

const (
	// minPiece is the shortest piece of a token that is masked. Pieces are what
	// is left when a line is cut short or a terminal wraps it.
	minPiece = 16
	gramSize = 4
	hashBits = 18
)

// finder searches for all secrets at once without reading every byte. Any match
// is at least stride+3 bytes long, so it holds one of the four-byte groups that
// begin at every stride-th byte. Only a group that some secret has is looked at further.
type finder struct {
	secrets []*known
	byLabel map[string]string // and by long tag
	stride  int
	filter  [1 << hashBits / 64]uint64
	places  map[uint32][]place
}

// place is where a secret has a group of four bytes.
type place struct {
	secret *known
	offset int
}

// match says that text[start:end] is the secret's text from offset on.
type match struct {
	place
	start, end int
}

// clone returns a finder that can be added to while others search with f, which may be nil.
func (f *finder) clone() *finder {
	if f == nil {
		return &finder{byLabel: map[string]string{}, stride: minPiece - gramSize + 1, places: map[uint32][]place{}}
	}
	// The slices can be shared: they only grow, and f never looks past its own ends.
	next := *f
	next.byLabel, next.places = maps.Clone(f.byLabel), maps.Clone(f.places)
	return &next
}

func (f *finder) add(s *known) {
	f.secrets = append(f.secrets, s)
	f.stride = min(f.stride, len(s.text)-gramSize+1)
	indexed := s.text
	if !s.random {
		indexed = s.text[:min(len(s.text), minPiece)] // a whole match includes the start
	}
	for i := 0; i+gramSize <= len(indexed); i++ {
		gram := gramAt(indexed, i)
		f.filter[hash(gram)/64] |= 1 << (hash(gram) % 64)
		f.places[gram] = append(f.places[gram], place{s, i})
	}
}

func gramAt(text string, i int) uint32 {
	text = text[i : i+gramSize]
	return uint32(text[0]) | uint32(text[1])<<8 | uint32(text[2])<<16 | uint32(text[3])<<24
}

func hash(gram uint32) uint32 { return gram * 2654435761 >> (32 - hashBits) }

// next returns the first match in text[from:] that is not part of a mask. A mask's name may
// spell a secret, as with KEY_ENV=API_KEY_OF_APP, and a mask within a mask could not be restored.
func (f *finder) next(text string, from int) (match, bool) {
	for {
		m, found := f.first(text, from)
		if !found || !isInMask(text, m.start, m.end) {
			return m, found
		}
		from = m.end
	}
}

func (f *finder) first(text string, from int) (m match, found bool) {
	if len(f.secrets) == 0 {
		return m, false
	}
	for i := f.skip(text, from); i+gramSize <= len(text); i = f.skip(text, i+f.stride) {
		for _, p := range f.places[gramAt(text, i)] {
			if candidate := p.grow(text, from, i); candidate.beats(m) && candidate.counts() {
				m, found = candidate, true
			}
		}
		if found {
			break
		}
	}
	return m, found
}

// skip strides from i to the first group that some secret may have, or past the last group.
// All output passes this loop. It calls nothing, so that its variables stay in registers.
//
//go:noinline
func (f *finder) skip(text string, i int) int {
	for stride := f.stride; i+gramSize <= len(text); i += stride {
		if h := hash(gramAt(text, i)); f.filter[h/64]&(1<<(h%64)) != 0 {
			break
		}
	}
	return i
}

// grow extends the agreement at text[at] in both directions.
func (p place) grow(text string, from, at int) match {
	m, secret := match{p, at, at + gramSize}, p.secret.text
	for m.start > from && m.offset > 0 && text[m.start-1] == secret[m.offset-1] {
		m.start--
		m.offset--
	}
	for i := p.offset + gramSize; m.end < len(text) && i < len(secret) && text[m.end] == secret[i]; i++ {
		m.end++
	}
	return m
}

func (m match) piece() string { return m.secret.text[m.offset : m.offset+m.end-m.start] }
func (m match) whole() bool   { return m.end-m.start == len(m.secret.text) }

// beats prefers the longer match. A tie goes by the secrets' text, which gives the same masks in each run.
func (m match) beats(other match) bool {
	longer := (m.end - m.start) - (other.end - other.start)
	return longer > 0 || longer == 0 && m.secret.text < other.secret.text
}

func (m match) counts() bool {
	return m.whole() || m.secret.random && m.end-m.start >= minPiece && looksRandom(m.piece())
}

func (m match) mask() string {
	if m.whole() {
		return maskStart + m.secret.label + "]"
	}
	return fmt.Sprintf("%s%s:%d-%d]", maskStart, m.secret.label, m.offset, m.offset+m.end-m.start)
}

// unfinished returns where, at from or later, the end of text is the beginning of a secret, or len(text).
func (f *finder) unfinished(text string, from int) int {
	earliest := len(text)
	for _, s := range f.secrets {
		for i := max(from, len(text)-len(s.text)+1); i < earliest; i++ {
			skip := strings.IndexByte(text[i:earliest], s.text[0])
			if skip < 0 {
				break
			}
			if i += skip; strings.HasPrefix(s.text, text[i:]) {
				earliest = i
			}
		}
	}
	return earliest
}
