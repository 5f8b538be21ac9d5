package config

// LanguageServer adds a language server, or changes the built-in one of the same name.
type LanguageServer struct {
	Command    Command  `json:"command" doc:"The program and its arguments. It must speak on standard input and output."`
	Extensions []string `json:"extensions" doc:"The endings of the files that it serves, such as .go."`
	Disabled   bool     `json:"disabled" doc:"Whether the server is never started."`
}
