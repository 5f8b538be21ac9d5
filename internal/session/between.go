package session

import "slices"

// Between returns the entries that only the branch of from has, and those that only the branch of to has, oldest first.
func Between(from, to *Entry) (left, entered []*Entry) {
	for from != to {
		if from == nil || to != nil && to.Seq > from.Seq {
			entered, to = append(entered, to), to.Parent
		} else {
			left, from = append(left, from), from.Parent
		}
	}
	slices.Reverse(left)
	slices.Reverse(entered)
	return left, entered
}
