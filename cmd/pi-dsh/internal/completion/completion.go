// Package completion writes the scripts that complete pi-dsh's command line in a shell.
package completion

import (
	"fmt"
	"slices"
	"strings"
)

// Command is a subcommand or, without a name, the program itself.
type Command struct {
	Name, Summary string
	// Verbs are what may follow the name.
	Verbs []string
	Flags []Flag
}

// Flag is an option. A switch has no Value.
type Flag struct {
	Long, Short, Help string
	// Value names what the flag takes, and Choices list it if that can be done.
	Value   string
	Choices []string
}

func (f Flag) names() []string {
	if f.Short == "" {
		return []string{"--" + f.Long}
	}
	return []string{"--" + f.Long, "-" + f.Short}
}

func (f Flag) takesPath() bool {
	return slices.ContainsFunc([]string{"PATH", "DIR", "FILE", "SESSION"}, func(kind string) bool { return strings.Contains(f.Value, kind) })
}

// Shells lists the shells that [Script] knows.
func Shells() []string { return []string{"bash", "zsh", "fish"} }

// Script returns a shell's script, or false for an unknown shell.
func Script(shell string, program Command, subcommands []Command) (string, bool) {
	write, known := map[string]func(*script){"bash": bash, "zsh": zsh, "fish": fish}[shell]
	if !known {
		return "", false
	}
	s := &script{program: program, subcommands: subcommands}
	write(s)
	return s.String(), true
}

type script struct {
	strings.Builder
	program     Command
	subcommands []Command
}

func (s *script) line(format string, args ...any) { fmt.Fprintf(s, format+"\n", args...) }

// quote works in all three shells, for text without a backslash in fish.
func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// bash keeps to version 3.2, which macOS has, and needs no bash-completion package.
func bash(s *script) {
	s.line("_pi_dsh() {")
	s.line(`  local cur=${COMP_WORDS[COMP_CWORD]} prev=${COMP_WORDS[COMP_CWORD-1]} command= words=`)
	s.line(`  [[ $COMP_CWORD -gt 1 ]] && command=${COMP_WORDS[1]}`)
	s.line(`  [[ $cur == = ]] && cur=`)
	s.line(`  [[ $prev == = ]] && prev=${COMP_WORDS[COMP_CWORD-2]}`)
	s.line("  case $command in")
	program := s.program
	for _, c := range s.subcommands {
		bashCase(s, c.Name, c, 2)
		program.Verbs = append(program.Verbs, c.Name)
	}
	bashCase(s, "*", program, 1)
	s.line("  esac")
	s.line(`  COMPREPLY=($(compgen -W "$words" -- "$cur"))`)
	s.line("}")
	s.line("complete -o default -F _pi_dsh pi-dsh")
}

func bashCase(s *script, pattern string, c Command, verbAt int) {
	s.line("  %s)", pattern)
	s.line("    case $prev in")
	var names []string
	for _, f := range c.Flags {
		if names = append(names, f.names()...); f.Value != "" {
			s.line("    %s) words=%s ;;", strings.Join(f.names(), "|"), quote(strings.Join(f.Choices, " ")))
		}
	}
	s.line(`    *) if [[ $cur == -* ]]; then words=%s; elif [[ $COMP_CWORD -eq %d ]]; then words=%s; fi ;;`,
		quote(strings.Join(names, " ")), verbAt, quote(strings.Join(c.Verbs, " ")))
	s.line("    esac ;;")
}

func zsh(s *script) {
	s.line("#compdef pi-dsh")
	s.line("_pi-dsh() {")
	s.line("  local command=")
	s.line("  (( CURRENT > 2 )) && command=$words[2]")
	s.line("  case $command in")
	for _, c := range s.subcommands {
		s.line("  %s)", c.Name)
		s.line("    shift words; (( CURRENT-- ))")
		if len(c.Verbs) > 0 {
			zshArguments(s, c.Flags, quote("1:action:("+strings.Join(c.Verbs, " ")+")"))
		} else {
			zshArguments(s, c.Flags, "")
		}
	}
	s.line("  *)")
	s.line("    local -a subcommands=(")
	for _, c := range s.subcommands {
		s.line("      %s", quote(c.Name+":"+c.Summary))
	}
	s.line("    )")
	s.line("    (( CURRENT == 2 )) && [[ $PREFIX != -* ]] && _describe command subcommands && return")
	s.line("    compset -P @ && { _files; return }")
	zshArguments(s, s.program.Flags, "")
	s.line("  esac")
	s.line("}")
	s.line(`if [[ $funcstack[1] == _pi-dsh ]]; then _pi-dsh "$@"; else compdef _pi-dsh pi-dsh; fi`)
}

func zshArguments(s *script, flags []Flag, verbs string) {
	s.line(`    _arguments -S \`)
	for _, f := range flags {
		var action string
		switch {
		case len(f.Choices) > 0:
			action = ":" + f.Value + ":(" + strings.Join(f.Choices, " ") + ")"
		case f.takesPath():
			action = ":" + f.Value + ":_files"
		case f.Value != "":
			action = ":" + f.Value + ": "
		}
		for i, name := range f.names() {
			if i == 0 && action != "" {
				name += "="
			}
			s.line(`      %s \`, quote("*"+name+"["+strings.NewReplacer("[", `\[`, "]", `\]`).Replace(f.Help)+"]"+action))
		}
	}
	s.line("      %s ;;", strings.TrimSpace(verbs+" '*:file:_files'"))
}

func fish(s *script) {
	var names []string
	for _, c := range s.subcommands {
		names = append(names, c.Name)
	}
	s.line("function __pi_dsh_in")
	s.line("    set -l words (commandline -opc) ''")
	s.line("    contains -- $words[2] $argv")
	s.line("end")
	fishFlags(s, "not __pi_dsh_in "+strings.Join(names, " "), s.program.Flags)
	for _, c := range s.subcommands {
		s.line("complete -c pi-dsh -n 'test (count (commandline -opc)) = 1' -f -a %s -d %s", c.Name, quote(c.Summary))
		within := "__pi_dsh_in " + c.Name
		if len(c.Verbs) > 0 {
			s.line("complete -c pi-dsh -n %s -f -a %s", quote(within+"; and test (count (commandline -opc)) = 2"), quote(strings.Join(c.Verbs, " ")))
		}
		fishFlags(s, within, c.Flags)
	}
}

func fishFlags(s *script, condition string, flags []Flag) {
	for _, f := range flags {
		spec := "-l " + f.Long
		if f.Short != "" {
			spec += " -o " + f.Short // unlike -s, it takes several letters and does not combine
		}
		switch {
		case len(f.Choices) > 0:
			spec += " -x -a " + quote(strings.Join(f.Choices, " "))
		case f.takesPath():
			spec += " -r -F"
		case f.Value != "":
			spec += " -x"
		}
		s.line("complete -c pi-dsh -n %s %s -d %s", quote(condition), spec, quote(f.Help))
	}
}
