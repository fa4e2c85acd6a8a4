#!/usr/bin/env bash
# Builds images from the Makefile's variables, which it reads from the environment: image.sh all|companion
source "$(dirname "$0")/lib.sh"

[[ $PUSH == true || $PUSH == false ]] || fail "PUSH is \"$PUSH\", but must be true or false"
read -ra platforms <<<"${IMAGE_PLATFORMS//,/ }"
((${#platforms[@]} > 0)) || fail "IMAGE_PLATFORMS is \"$IMAGE_PLATFORMS\", but must have linux/amd64, linux/arm64 or both"
for platform in "${platforms[@]}"; do
  [[ $platform =~ ^linux/(amd64|arm64)$ ]] || fail "IMAGE_PLATFORMS has \"$platform\", but may have only linux/amd64 and linux/arm64"
done
[[ $PUSH == true ]] || mkdir -p "$IMAGE_DIR" || fail "IMAGE_DIR is \"$IMAGE_DIR\", but must be a folder"

# The packer runs here and has its own module, whatever platform or core the programs are built for.
GOOS='' GOARCH='' GOFLAGS='' GOWORK=off go -C "$root/hack/image" build -buildvcs=false -ldflags='-s -w' -o "$work/packer" .

# pack takes the name of the variable that names the image: pack VARIABLE -check|PROGRAM...
pack() { "$work/packer" -variable="$1" -name="${!1}" -push="$PUSH" -folder="$IMAGE_DIR" "${@:2}"; }

# build_and_pack runs a builder for each platform, with the output as its last argument: build_and_pack VARIABLE BUILDER...
build_and_pack() {
  local platform
  for platform in "${platforms[@]}"; do
    echo "Building ${!1} for $platform" >&2
    # Standard output is kept for the Helm values.
    GOOS=linux GOARCH=${platform#*/} "${@:2}" "$work/$1/${platform#*/}" >&2
  done
  pack "$1" "$work/$1"/*
}

# Without Git's stamp, a stray file in the checkout does not change the digest.
build_command() { (cd "$root" && release_build -buildvcs=false -o "$2" "./cmd/$1"); }

if [[ $1 == companion ]]; then
  pack COMPANION_IMAGE -check
  build_and_pack COMPANION_IMAGE build_command scaledown-companion
elif [[ -n $BINARY ]]; then
  # A single path may have spaces in it.
  if [[ -e $BINARY ]]; then binaries=("$BINARY"); else read -ra binaries <<<"$BINARY"; fi
  pack IMAGE -check
  pack IMAGE -- "${binaries[@]}"
elif [[ -n $PROVIDER ]]; then
  pack IMAGE -check
  build_and_pack IMAGE "$root/hack/provider.sh" "$PROVIDER" "$PROVIDER_MAIN"
else
  [[ $IMAGE != "$COMPANION_IMAGE" ]] || fail "IMAGE and COMPANION_IMAGE are both \"$IMAGE\", but must differ"
  pack IMAGE -check
  if [[ -n $COMPANION_IMAGE ]]; then
    pack COMPANION_IMAGE -check
    build_and_pack COMPANION_IMAGE build_command scaledown-companion
  fi
  build_and_pack IMAGE build_command karpenter-kwok
fi
