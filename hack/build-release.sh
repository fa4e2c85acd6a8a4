#!/usr/bin/env bash
# Unpacks a commit from git history into a folder and builds its commands there: hack/build-release.sh COMMIT FOLDER
source "$(dirname "$0")/lib.sh"
commit=$1 folder=$2

git -C "$root" cat-file -e "$commit^{commit}" 2>/dev/null ||
  fail "the release, commit $commit, is not in this checkout's history; run \"git fetch --unshallow\" in a shallow clone, or \"make test-compat\" for the checks that need no history"

mkdir -p "$folder"
git -C "$root" archive "$commit" | tar -x -C "$folder"
# The folder may lie within today's checkout, whose commit must not be stamped on the release.
go -C "$folder" build -buildvcs=false -ldflags=-w -o bin/ ./cmd/...
