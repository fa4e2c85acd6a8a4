#!/usr/bin/env bash
# Builds an image of BINARY, or without one of a command in cmd/, by default karpenter-kwok: image.sh TAG [BINARY [COMMAND]]
source "$(dirname "$0")/lib.sh"
binary=${2:-} command=${3:-karpenter-kwok}

if [[ -z $binary ]]; then
  (cd "$root" && GOOS=linux release_build -o "$work/controller" "./cmd/$command")
else
  settings=$(go version -m "$binary") || fail "BINARY is \"$binary\", but must be a controller from make provider"
  [[ $settings == *CGO_ENABLED=0* && $settings == *GOOS=linux* ]] || fail "$binary is not a static Linux program; build it with GOOS=linux make provider"
  install -m 755 "$binary" "$work/controller"
fi
"${CONTAINER_TOOL:-docker}" build --file="$root/Dockerfile" --tag="$1" "$work"
