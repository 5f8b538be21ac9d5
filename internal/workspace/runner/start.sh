# Starts a worker. bash reads this from standard input, where the program follows if it is
# asked for. It stands in one pair of braces, so bash has read all of it before it runs any.
fail() { echo "$1" >&2; exit 1; }
command -v git >/dev/null || fail "git is not installed there"
if [ -z "$base" ]; then
  base=${XDG_CACHE_HOME:-$HOME/.cache}/pi-dsh/runner
  if ! mkdir -p "$base" 2>/dev/null || [ ! -w "$base" ]; then
    base=${TMPDIR:-/tmp}/pi-dsh-$UID
    mkdir -p -m 700 "$base" && [ -O "$base" ] || fail "$base belongs to somebody else; set dir for the runner"
  fi
fi
mkdir -p "$base" && cd "$base" || exit
# Only a copy of our own is trusted, since others may be able to write in a folder that the user chose.
program=$program-$UID
if [ ! -O "$program" ] || [ ! -x "$program" ]; then
  echo "
$marker need $(uname -sm)"
  partial=$(mktemp "$program.XXXXXX") || exit
  head -c "$size" >"$partial" && (($(wc -c <"$partial") == size)) && chmod 700 "$partial" && mv -f "$partial" "$program" ||
    { rm -f "$partial"; fail "the worker could not be copied to $base"; }
fi
echo "
$marker ready"
exec "$PWD/$program" "$role" "$PWD/$folder"
