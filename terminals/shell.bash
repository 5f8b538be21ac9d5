# Runs the NUL-ended commands that arrive on descriptor 3 in this one shell.
# $1 is the mark that ends a command's output; the exit code follows it.
readonly __dsh_mark=$1 __dsh_home=$PWD
set --
shopt -s expand_aliases
exec 86<&3 87>&1 3<&-

while { IFS= builtin read -r -d '' -u 86 __dsh_command; } 2>/dev/null; do
	{
		if [[ ! . -ef $PWD ]] && ! builtin cd -- "$PWD"; then
			builtin printf '[%s no longer exists, so the shell is back in %s]\n' "$PWD" "$__dsh_home"
			builtin cd -- "$__dsh_home"
		fi
	} 2>/dev/null
	# The inner loop takes a stray break or continue.
	for _ in once; do builtin eval -- "$__dsh_command" 86<&- 87>&-; done
	{ builtin printf '\030\033]%s%d\007' "$__dsh_mark" "$?" >&87; } 2>/dev/null
done
