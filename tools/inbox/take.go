package inbox

// Take removes the waiting notices and returns their texts, oldest first, for
// a front end that carries them to a model which is not the agent's own.
func (in *Inbox) Take() (texts []string, err error) {
	_, err = in.drop(func(n notice) bool {
		texts = append(texts, n.Content)
		return true
	})
	return texts, err
}
