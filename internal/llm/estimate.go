package llm

// EstimateTokens guesses the size of the whole request.
func (r *Request) EstimateTokens() int {
	chars := len(r.System)
	for _, t := range r.Tools {
		chars += len(t.Name) + len(t.Description) + len(t.Parameters)
	}
	tokens := chars / CharsPerToken
	for _, m := range r.Messages {
		tokens += m.UserContent().EstimateTokens()
	}
	return tokens
}
