#!/usr/bin/env bash
# Builds a provider's own controller with the extension: provider.sh MODULE@VERSION|FOLDER MAIN_PACKAGE OUTPUT [STOCK_OUTPUT]
# STOCK_OUTPUT gets the same controller without the extension. It has the same libraries, so the two differ by the extension alone.
source "$(dirname "$0")/lib.sh"
export GOFLAGS=
provider=$1 main=$2 output=$(realpath -m "$3") stock=${4:+$(realpath -m "$4")}

if [[ -d $provider ]]; then
  source=$provider
elif [[ $provider == ?*@?* ]]; then
  go -C "$work" mod download "$provider" || fail "cannot download $provider"
  read -r release source < <(go -C "$work" list -m -f '{{.Version}} {{.Dir}}' "$provider")
  # As providers do themselves, for core's build-info metric and their user agent.
  stamp=$core/pkg/operator.Version=${release#v}
else
  fail "PROVIDER is \"$provider\", but must be a folder, or a module such as github.com/aws/karpenter-provider-aws@v1.15.3"
fi
[[ -f $source/go.mod ]] || fail "$provider has no go.mod"

# The whole module is copied, so that its main keeps its internal packages and replacements.
cp -R "$source/." "$work/provider"
chmod -R u+w "$work/provider"
cd "$work/provider"

theirs=$(required go.mod "$core")
[[ -n $theirs ]] || fail "$provider is not a Karpenter provider: its go.mod does not require $core"
! grep -qE "^(replace)?[[:space:]]*$core( .*)? =>" go.mod || fail "$provider replaces $core with a fork, and karpenter-scaledown works only with core itself"
adapter_for "$theirs"
# An older patch is raised to the tested one. A commit between two releases has a version that sorts before the later one.
ours=$(printf '%s\n' "${theirs/-/\~}" "$tested" | sort -V | tail -n1 | tr '~' -)
warn_untested "$ours"

import="\"$core/pkg/controllers\""
files=$(grep -lsF "$import" "$main"/*.go) || fail "no file in $main of $provider imports $import; set PROVIDER_MAIN to the folder of its controller's main"
for file in $files; do
  sed -i.orig "s|$import|\"$module/pkg/controllers\"|" "$file"
done
export GOWORK=off
go mod edit -require="$core@$ours"
# Our go.mod would raise an older minor to its own.
if [[ $(printf '%s\n' "$ours" "$(core_field Version)" | sort -V | tail -n1) != "$ours" ]]; then
  go mod edit -replace="$core=$core@$ours" -replace="$operatorpkg=$operatorpkg@$(go list -mod=mod -m -f '{{.Version}}' "$operatorpkg")"
fi
# Go writes a replacement's path into the program, so an absolute one would make each checkout's build differ.
ln -s "$root" "$work/scaledown"
go mod edit -require="$module@v0.0.0" -replace="$module=../scaledown"
release_build -tags="$tag" -mod=mod -buildvcs=false -o "$output" "./$main" || fail "$provider does not build with karpenter-scaledown $version on $core $ours"
echo "Built $3 from $provider, with karpenter-scaledown $version and $core $ours."

if [[ -n $stock ]]; then
  for file in $files; do
    mv "$file.orig" "$file"
  done
  release_build -tags="$tag" -mod=mod -buildvcs=false -o "$stock" "./$main" || fail "$provider does not build on $core $ours"
  echo "Built $4 from $provider, without karpenter-scaledown."
fi
