#!/usr/bin/env bash
# Makes a release in dist/: dist.sh OS/ARCH...
source "$(dirname "$0")/lib.sh"
cd "$root"
out=$work/dist
mkdir "$out"

cat >"$out/scaledown.yaml" <<EOF
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: scaledown
spec:
  version: $version
  homepage: https://$module
  shortDescription: Explain and direct Karpenter's scale-down
  description: |
    Says why a node stays, shows which nodes a scale-down would take, and
    shrinks a static NodePool by exactly the nodes that you name.
  platforms:
EOF

for platform in "$@"; do
  os=${platform%/*} arch=${platform#*/}
  name=karpenter-scaledown_${version}_${os}_$arch
  # The companion, the simulator and its controller are for Linux.
  commands=$([[ $os == linux ]] && echo ./cmd/... || echo ./cmd/kubectl-scaledown)
  echo "Building $name" >&2
  GOOS=$os GOARCH=$arch release_build -o "$work/$name/" "$commands"
  install -m 644 LICENSE "$work/$name"
  tar -C "$work" -czf "$out/$name.tar.gz" "$name"
  cat >>"$out/scaledown.yaml" <<EOF
    - selector:
        matchLabels: {os: $os, arch: $arch}
      uri: https://$module/releases/download/$version/$name.tar.gz
      sha256: $(sha256sum "$out/$name.tar.gz" | cut -d' ' -f1)
      files:
        - {from: $name/kubectl-scaledown, to: .}
        - {from: $name/LICENSE, to: .}
      bin: kubectl-scaledown
EOF
done

VERSION=$version hack/charts.sh "$out" >/dev/null
(cd "$out" && sha256sum -- * >"$work/SHA256SUMS" && mv "$work/SHA256SUMS" .)
rm -rf dist
mv "$out" dist
ls dist
