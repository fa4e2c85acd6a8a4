#!/usr/bin/env bash
# Runs each fuzz target whose name matches, one after another: hack/fuzz.sh TIME [REGEXP]
source "$(dirname "$0")/lib.sh"
time=$1 focus=${2:-}
cd "$root"

ran=0 failed=()
# go test -fuzz takes one target of one package at a time.
while IFS=: read -r file declaration; do
  target=${declaration#func } package=$(dirname "$file")
  [[ $target =~ ${focus:-.} ]] || continue
  echo "== $package $target"
  ran=$((ran + 1))
  # By default Go may spend a minute on shrinking each input that adds coverage, and so never get on with a scenario.
  go test "$package" -run='^$' -fuzz="^$target\$" -fuzztime="$time" -fuzzminimizetime=50x </dev/null || failed+=("$target")
done < <(grep -rEo --include='*_test.go' --exclude-dir=bin --exclude-dir=testdata '^func Fuzz[[:alnum:]_]*' . | sort)

((ran > 0)) || fail "no fuzz target matches \"$focus\""
((${#failed[@]} == 0)) || fail "${failed[*]} failed; the input is kept in the package's testdata/fuzz, where go test repeats it"
