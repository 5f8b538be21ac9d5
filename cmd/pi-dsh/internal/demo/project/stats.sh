# Prints the largest and the mean of some whole numbers.

largest() {
  local best=0 n
  for n; do ((n > best)) && best=$n; done
  echo "$best"
}

mean() {
  local sum=0 n
  for n; do ((sum += n)); done
  echo $((sum / ($# + 1)))
}
