#!/usr/bin/env bash
# Packages the charts into a folder. Core's CRDs are taken from its module.
source "$(dirname "$0")/lib.sh"
helm=$(go -C "$root" run ./hack/tool helm)
core_dir=$(core_field Dir)

# The charts link to each other's files, and to our own CRDs in pkg/apis/crds.
cp -RL "$root/charts/." "$work"
mkdir "$work/karpenter-kwok/crds"
cp "$core_dir"/pkg/apis/crds/*.yaml "$core_dir"/kwok/apis/crds/*.yaml "$work/karpenter-kwok/crds"
"$helm" package "$work/karpenter-kwok" "$work/scaledown-addons" "$work/scaledown-companion" --version="${version#v}" --app-version="$version" --destination="$1"
