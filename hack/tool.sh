#!/usr/bin/env bash
# Prints the path of helm or promtool, and installs it into the user's cache folder first if need be.
source "$(dirname "$0")/lib.sh"
name=$1

case $name in
  helm) conda=kubernetes-helm=4.2.0 package=helm.sh/helm/v4/cmd/helm@v4.2.1 ;;
  # conda-forge's prometheus comes without it.
  promtool) conda='' package=github.com/prometheus/prometheus/cmd/promtool@v0.313.2 ;;
  *) fail "no tool is named \"$name\"" ;;
esac
path=${XDG_CACHE_HOME:-$HOME/.cache}/karpenter-scaledown/tools/$name-$(cksum <<<"$conda $package" | cut -d' ' -f1)/$name

if [[ ! -x $path ]]; then
  echo "Installing $path" >&2
  if [[ -n $conda ]] && command -v micromamba >/dev/null; then
    MAMBA_REGISTER_ENVS=false micromamba create --yes --quiet --root-prefix "$work/mamba" --prefix "$work/env" \
      --override-channels --channel conda-forge "$conda" >&2
  else
    # Through a module of its own, because go install refuses one whose go.mod has replacements.
    (cd "$work" && go mod init tool && go get "$package" && go build -ldflags=-w -tags=remove_all_sd -o "env/bin/$name" "${package%@*}") >&2
  fi
  mkdir -p "$(dirname "$path")"
  # Only a finished install ever has the final name.
  cp -L "$work/env/bin/$name" "$path.$$"
  mv "$path.$$" "$path"
fi
echo "$path"
