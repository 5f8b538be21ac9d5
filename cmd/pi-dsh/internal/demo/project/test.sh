source ./stats.sh
failed=0

expect() {
  local want=$1 got
  shift
  got=$("$@")
  if [[ $got == "$want" ]]; then
    echo "ok    $*"
  else
    echo "FAIL  $*: got $got, want $want"
    failed=1
  fi
}

expect 9 largest 3 9 4
expect 4 mean 2 4 6
expect -2 largest -7 -2
exit $failed
