package spill

import "fmt"

// ProgramLimit is the most of a command's output, or of a search's results, that a program gets.
const ProgramLimit = 8 << 20

// TooLongForProgram fails a program's call whose output cannot be given whole. The program would take a cut's marker for output.
// ending completes "the command …", and file, if there is one, has the output.
func TooLongForProgram(ending, file string) error {
	saved := ""
	if file != "" {
		saved = " (see " + file + ")"
	}
	return fmt.Errorf("the command %s, but its output%s cannot be given whole; a program gets %d MiB at most, so filter it or send it to a file", ending, saved, ProgramLimit>>20)
}
