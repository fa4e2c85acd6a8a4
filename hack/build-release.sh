#!/usr/bin/env bash
# Unpacks a commit from git history into a folder and builds its commands there: hack/build-release.sh COMMIT FOLDER
source "$(dirname "$0")/lib.sh"
commit=$1 folder=$2

unpack_release "$commit" "$folder"
# The folder may lie within today's checkout, whose commit must not be stamped on the release.
go -C "$folder" build -buildvcs=false -ldflags=-w -o bin/ ./cmd/...
