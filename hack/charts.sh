#!/usr/bin/env bash
# Packages the charts into a folder. The CRDs are core's own, taken from its module.
source "$(dirname "$0")/lib.sh"
helm=$(go -C "$root" run ./hack/tool helm)
core_dir=$(core_field Dir)

cp -R "$root/charts/." "$work"
mkdir "$work/karpenter-kwok/crds"
cp "$core_dir"/pkg/apis/crds/*.yaml "$core_dir"/kwok/apis/crds/*.yaml "$work/karpenter-kwok/crds"
# Helm puts in the files that scaledown-addons links to, and logs each.
"$helm" package "$work/karpenter-kwok" "$work/scaledown-addons" "$work/scaledown-companion" --version="${version#v}" --app-version="$version" --destination="$1"
