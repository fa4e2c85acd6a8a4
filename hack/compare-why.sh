#!/usr/bin/env bash
# Measures "why --all" in the release and in this checkout, and prints the ratios: hack/compare-why.sh COMMIT ROUNDS
source "$(dirname "$0")/lib.sh"
commit=$1 rounds=$2
[[ $rounds =~ ^[1-9][0-9]*$ ]] || fail "ROUNDS is \"$rounds\", but must be a number such as 7"

unpack_release "$commit" "$work/tree"
# With today's benchmark, both sides get the same clusters.
cp "$root/internal/plugin/benchmark_test.go" "$work/tree/internal/plugin"
go -C "$work/tree" test -c -o "$work/release" ./internal/plugin
go -C "$root" test -c -o "$work/checkout" ./internal/plugin

# The sides take turns, and turns at going first, so that a change in the machine's load falls on both.
sides=(release checkout)
for ((round = 1; round <= rounds; round++)); do
  echo "round $round of $rounds" >&2
  for cluster in static dynamic; do
    for side in "${sides[@]}"; do
      "$work/$side" -test.run='^$' -test.bench="Render/why/$cluster" -test.benchtime=5x >"$work/output" ||
        fail "the $side's benchmark failed: $(cat "$work/output")"
      sed -n "s|^BenchmarkRender/why/|$side |p" "$work/output" >>"$work/results"
    done
  done
  sides=("${sides[1]}" "${sides[0]}")
done

awk -v commit="$commit" -f "$root/hack/ratios.awk" "$work/results"
