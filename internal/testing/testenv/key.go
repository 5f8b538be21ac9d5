package testenv

import (
	"crypto/sha256"
	"math/rand/v2"
)

// Key makes up n letters and digits, the same for each seed, so that no source file holds what looks like a real key.
func Key(seed string, n int) string {
	const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	random, key := rand.New(rand.NewChaCha8(sha256.Sum256([]byte(seed)))), make([]byte, n)
	for i := range key {
		key[i] = alphabet[random.IntN(len(alphabet))]
	}
	return string(key)
}
