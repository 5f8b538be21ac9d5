// Package mutants gives fuzz tests a seeded run. Without -fuzz, go test tries only
// the inputs that a test adds, and with it the inputs differ on every run.
package mutants

import (
	"math/rand/v2"
	"slices"
)

// Of returns n damaged copies of an input's parts, the same ones each time.
func Of(n int, parts ...string) [][]string {
	random := rand.New(rand.NewPCG(1, 1))
	copies := make([][]string, n)
	for i := range copies {
		copies[i] = slices.Clone(parts)
		for range 1 + random.IntN(3) {
			part := &copies[i][random.IntN(len(parts))]
			*part = damage(random, *part, parts[random.IntN(len(parts))])
		}
	}
	return copies
}

// damage replaces a few bytes with nothing, any byte or a piece of donor.
func damage(random *rand.Rand, text, donor string) string {
	start := random.IntN(len(text) + 1)
	end := min(start+random.IntN(4), len(text))
	from := random.IntN(len(donor) + 1)
	insertions := []string{"", string([]byte{byte(random.Uint32())}), donor[from:min(from+1, len(donor))], donor[from : from+random.IntN(len(donor)-from+1)]}
	return text[:start] + insertions[random.IntN(len(insertions))] + text[end:]
}
