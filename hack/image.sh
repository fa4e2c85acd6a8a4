#!/usr/bin/env bash
# Builds an image of a controller, by default of karpenter-kwok: image.sh TAG [BINARY]
source "$(dirname "$0")/lib.sh"
binary=${2:-}

if [[ -z $binary ]]; then
  (cd "$root" && GOOS=linux release_build -o "$work/controller" ./cmd/karpenter-kwok)
else
  settings=$(go version -m "$binary") || fail "BINARY is \"$binary\", but must be a controller from make provider"
  [[ $settings == *CGO_ENABLED=0* && $settings == *GOOS=linux* ]] || fail "$binary is not a static Linux program; build it with GOOS=linux make provider"
  install -m 755 "$binary" "$work/controller"
fi
"${CONTAINER_TOOL:-docker}" build --file="$root/Dockerfile" --tag="$1" "$work"
