package app

type terminalState struct{}

func terminalRows() []row { return nil }
