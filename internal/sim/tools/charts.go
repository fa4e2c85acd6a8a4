package tools

import (
	"context"
	"io"
	"os/exec"
)

// EnsureHelm installs Helm, and returns its path.
func EnsureHelm(ctx context.Context, progress io.Writer) (string, error) {
	return ensureOne(ctx, "helm", "4.2", progress, func(ctx context.Context, work string, programs []program, progress io.Writer) error {
		if micromamba, err := exec.LookPath("micromamba"); err == nil {
			return installFromConda(ctx, micromamba, work, []string{"kubernetes-helm=4.2.0"}, programs, progress)
		}
		return buildFromModule(ctx, work, "helm.sh/helm/v4 v4.2.1", progress, "helm.sh/helm/v4/cmd/helm")
	})
}

// EnsurePromtool builds Prometheus' checker of rules, which conda-forge's package lacks, and returns its path.
func EnsurePromtool(ctx context.Context, progress io.Writer) (string, error) {
	const module, version = "github.com/prometheus/prometheus", "v0.313.2"
	return ensureOne(ctx, "promtool", version, progress, func(ctx context.Context, work string, _ []program, progress io.Writer) error {
		// The tag leaves out service discovery, and with it most of the build.
		return buildFromModule(ctx, work, module+" "+version, progress, "-tags=remove_all_sd", module+"/cmd/promtool")
	})
}
