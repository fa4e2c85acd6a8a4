# Shared by the scripts in this folder.
set -euo pipefail
# What these scripts make is for other users, such as the image's.
umask 022

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
module=github.com/karpenter-scaledown/scaledown
core=sigs.k8s.io/karpenter
# This library of core's has no releases, and changes its API, so an older core needs its own version of it.
operatorpkg=github.com/awslabs/operatorpkg
# A checkout without a release tag gets a pre-release version, which Helm and krew accept.
version=${VERSION:-$(git -C "$root" describe --tags --match='v*' 2>/dev/null || echo v0.0.0-dev)}

stamp=''

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fail() {
  echo "error: $*" >&2
  exit 1
}

[[ $version =~ ^v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$ ]] || fail "VERSION is \"$version\", but must be such as v1.2.3"

# core_field prints a field of core's module, such as Version or Dir.
core_field() { go -C "$root" mod download "$core" && go -C "$root" list -m -f "{{.$1}}" "$core"; }

# release_build is go build for static programs that know their version. The variable stamp adds a linker's -X setting.
release_build() {
  CGO_ENABLED=0 go build -trimpath -ldflags="-s -w -X $module/internal/version.stamped=$version${stamp:+ -X $stamp}" "$@"
}

# unpack_release takes a commit from git history into a folder: unpack_release COMMIT FOLDER
unpack_release() {
  git -C "$root" cat-file -e "$1^{commit}" 2>/dev/null ||
    fail "the release, commit $1, is not in this checkout's history; run \"git fetch --unshallow\" in a shallow clone, or \"make test-compat\" for the checks that need no history"
  mkdir -p "$2"
  git -C "$root" archive "$1" | tar -x -C "$2"
}

# adapter_for sets tag to the build tag for a release of core, and tested to the release of that minor that the tests run on.
adapter_for() {
  local minor all=($(<"$root/internal/core/adapter/tested.txt"))
  [[ $1 =~ ^v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$ ]] || fail "the version of $core is \"$1\", but must be such as ${all[0]}"
  minor=$(cut -d. -f1,2 <<<"$1")
  tested=$(printf '%s\n' "${all[@]}" | grep -F "$minor.") ||
    fail "karpenter-scaledown $version has no adapter for $core $1; it runs on ${all[*]%.*}"
  tag=core_${minor/./_}
}

# warn_untested follows adapter_for.
warn_untested() {
  [[ $1 == "$tested" ]] || echo "warning: karpenter-scaledown $version is tested on $core $tested, and not on $1" >&2
}

# required prints the version of a module that a go.mod asks for: required GO_MOD MODULE
required() { awk -v module="$2" '{ sub(/^require /, "") } $1 == module && !/=>/ { print $2 }' "$1"; }
