package app

func programRows() []row { return nil }
