package tools

import (
	"context"
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/karpenter-scaledown/scaledown/internal/version"
)

// Workload is another project's controller, which runs pods that need one another.
type Workload struct {
	Name, Path string
	// CRDs is a folder of manifests, and Webhooks one for kustomize.
	CRDs, Webhooks string
}

// A workloadSource says where in a module the main package and the folders crd and webhook are.
type workloadSource struct{ name, module, version, main, config string }

var workloadSources = []workloadSource{
	{"kueue", "sigs.k8s.io/kueue", "v0.17.8", "cmd/kueue", "config/components"},
	{"jobset", "sigs.k8s.io/jobset", "v0.12.0", ".", "config/components"},
	{"lws", "sigs.k8s.io/lws", "v0.10.0", "cmd", "config"},
}

// Kueue does not start without a certificate in a system folder, even with its metrics off.
const fixedCertFolder, givenCertFolder = `"/etc/kueue/metrics/certs"`, `os.Getenv("CERT_DIR")`

// EnsureWorkloads builds Kueue, JobSet and LeaderWorkerSet, and returns them by name. Kueue finds the certificate for
// its metrics in the folder CERT_DIR.
func EnsureWorkloads(ctx context.Context, controller string, progress io.Writer) (map[string]Workload, error) {
	info, err := buildinfo.ReadFile(controller)
	if err != nil {
		return nil, fmt.Errorf("finding the libraries of %s: %w", controller, err)
	}
	// With the controller's libraries, most of what they need has been compiled already. One later patch of a
	// Kubernetes library would undo that for all that imports it.
	_, goMod, err := stockModule(info)
	if err != nil {
		return nil, fmt.Errorf("controller %s: %w", controller, err)
	}
	for _, dep := range info.Deps {
		if published := version.Of(info, dep.Path); published != "" && strings.Contains(dep.Path, "k8s.io/") {
			goMod += fmt.Sprintf("replace %s => %[1]s %s\n", dep.Path, published)
		}
	}
	b := bundle{install: func(ctx context.Context, work string, _ []program, progress io.Writer) error {
		return buildWorkloads(ctx, work, goMod, progress)
	}}
	for _, source := range workloadSources {
		goMod += fmt.Sprintf("require %s %s\n", source.module, source.version)
		b.programs = append(b.programs, program{name: source.name, path: new(string)})
	}
	b.name = fmt.Sprintf("workloads-%.6x", sha256.Sum256([]byte(goMod)))
	if err := b.ensure(ctx, progress); err != nil {
		return nil, err
	}
	workloads := map[string]Workload{}
	for _, p := range b.programs {
		workloads[p.name] = workloadAt(p.name, *p.path)
	}
	return workloads, nil
}

func workloadAt(name, path string) Workload {
	return Workload{Name: name, Path: path, CRDs: path + "-crds", Webhooks: path + "-webhooks"}
}

func buildWorkloads(ctx context.Context, work, goMod string, progress io.Writer) error {
	if err := writeFiles(work, map[string]string{"go.mod": goMod}); err != nil {
		return err
	}
	args := []string{"-mod=mod", "-ldflags=-w"}
	for _, source := range workloadSources {
		if err := source.unpack(ctx, work); err != nil {
			return err
		}
		args = append(args, "./"+source.name)
	}
	return goInstall(ctx, work, progress, args...)
}

// unpack copies the main package to a folder of the program's name, and the manifests to where the program will be.
func (s workloadSource) unpack(ctx context.Context, work string) error {
	module, err := download(ctx, work, s.module+"@"+s.version)
	if err != nil {
		return err
	}
	installed := workloadAt(s.name, filepath.Join(work, "bin", s.name))
	for from, to := range map[string]string{"crd/bases": installed.CRDs, "webhook": filepath.Join(installed.Webhooks, "base")} {
		if err := os.CopyFS(to, os.DirFS(filepath.Join(module, s.config, from))); err != nil {
			return err
		}
	}
	// All three give their webhook configurations the same names.
	if err := writeFiles(installed.Webhooks, map[string]string{"kustomization.yaml": "resources: [base]\nnamePrefix: " + s.name + "-\n"}); err != nil {
		return err
	}
	main, err := os.ReadFile(filepath.Join(module, s.main, "main.go"))
	if err != nil {
		return err
	}
	folder := filepath.Join(work, s.name)
	if err := os.Mkdir(folder, 0o755); err != nil {
		return err
	}
	return writeFiles(folder, map[string]string{"main.go": strings.ReplaceAll(string(main), fixedCertFolder, givenCertFolder)})
}
