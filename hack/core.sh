#!/usr/bin/env bash
# Writes bin/core-VERSION/core.mod, which is go.mod on another release of core, and prints the GOFLAGS that use it: core.sh VERSION
source "$(dirname "$0")/lib.sh"
export GOFLAGS=
cd "$root"
adapter_for "$1"
warn_untested "$1"

folder=$root/bin/core-$1
if ! cmp -s go.mod "$folder/source.mod"; then
  cp go.mod "$work/core.mod"
  cp go.sum "$work/core.sum"
  theirs=$(go list -m -f '{{.GoMod}}' "$core@$1" 2>"$work/log") &&
    go get -modfile="$work/core.mod" "$core@$1" "$operatorpkg@$(required "$theirs" "$operatorpkg")" 2>"$work/log" &&
    go list -modfile="$work/core.mod" -mod=mod -tags="$tag" -deps -test ./... github.com/onsi/ginkgo/v2/ginkgo >/dev/null 2>"$work/log" ||
    fail "cannot use $core $1: $(<"$work/log")"
  mkdir -p "$folder"
  cp "$work"/core.{mod,sum} "$folder"
  cp go.mod "$folder/source.mod"
fi
echo "-modfile=$folder/core.mod -tags=$tag"
