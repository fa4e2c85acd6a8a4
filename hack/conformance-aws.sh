#!/usr/bin/env bash
# Runs test/aws on these releases of the AWS provider: conformance-aws.sh VERSION...
# FOCUS picks specs, and AWS_PROCS says how many run at once, each with a cluster and a moto of its own.
source "$(dirname "$0")/lib.sh"
export GOFLAGS=
cd "$root"
provider=github.com/aws/karpenter-provider-aws
moto_version=5.1.22

(($#)) || fail "AWS_VERSIONS is empty, but must name releases of $provider, such as v1.15.3"

# The provider listens on every interface, and its SDK knows the addresses of AWS. Here it can reach neither.
isolated() { unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' sh "$@"; }
isolated setpriv --pdeathsig=KILL true ||
  fail "cannot make a network namespace; that takes Linux with user namespaces allowed, util-linux and iproute2"

moto=${MOTO_SERVER:-$root/bin/moto-$moto_version/bin/moto_server}
if [[ ! -x $moto ]]; then
  [[ -z ${MOTO_SERVER:-} ]] || fail "MOTO_SERVER is \"$moto\", which is not the path of a program"
  command -v micromamba >/dev/null ||
    fail "moto is missing; put micromamba on PATH to have it installed from conda-forge, or set MOTO_SERVER to the moto_server of moto $moto_version"
  MAMBA_REGISTER_ENVS=false micromamba create --yes --quiet --prefix "$root/bin/moto-$moto_version" \
    --override-channels --channel conda-forge "moto=$moto_version" flask flask-cors || fail "cannot install moto $moto_version from conda-forge"
fi

# Nothing can be downloaded in the namespace, so all is built first.
go run ./hack/tool helm kubectl >/dev/null
go build -ldflags=-w -o bin/ ./cmd/kubectl-scaledown github.com/onsi/ginkgo/v2/ginkgo
go test -c -o test/aws/aws.test ./test/aws

failed=
for release; do
  folder=bin/aws-$release
  hack/provider.sh "$provider@$release" cmd/controller "$folder/extended" "$folder/stock"
  # The local cluster looks for the plugin beside the controller.
  ln -sf ../kubectl-scaledown "$folder"
  charts=$(go -C "$work" list -m -f '{{.Dir}}' "$provider@$release")/charts
  isolated env PROVIDER_BIN="$root/$folder" PROVIDER_CHARTS="$charts" MOTO_SERVER="$(realpath "$moto")" \
    bin/ginkgo --procs="${AWS_PROCS:-4}" --timeout=1h ${FOCUS:+--focus="$FOCUS"} test/aws/aws.test || failed="$failed $release"
done
[[ -z $failed ]] || fail "specs failed on the AWS provider$failed"
