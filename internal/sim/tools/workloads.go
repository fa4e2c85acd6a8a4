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

type workloadSource struct {
	module, version string
	// main is the folder of the main package, and config the one that holds crd and webhook.
	main, config string
	// ownLibraries means that it does not compile with the version of Kubernetes that Karpenter is built on.
	ownLibraries bool
}

var workloadSources = map[string]workloadSource{
	"kueue":  {module: "sigs.k8s.io/kueue", version: "v0.17.8", main: "cmd/kueue", config: "config/components", ownLibraries: true},
	"jobset": {module: "sigs.k8s.io/jobset", version: "v0.12.0", main: ".", config: "config/components"},
	"lws":    {module: "sigs.k8s.io/lws", version: "v0.10.0", main: "cmd", config: "config"},
}

// Kueue does not start without a certificate in a system folder, even with its metrics off.
const fixedCertFolder, givenCertFolder = `"/etc/kueue/metrics/certs"`, `os.Getenv("CERT_DIR")`

// EnsureWorkload builds kueue, jobset or lws, where it can with the libraries of the given controller, since those have
// been compiled already. Kueue finds the certificate for its metrics in the folder CERT_DIR.
func EnsureWorkload(ctx context.Context, name, controller string, progress io.Writer) (Workload, error) {
	source, known := workloadSources[name]
	if !known {
		return Workload{}, fmt.Errorf("no workload controller is named %q", name)
	}
	goMod := moduleRequiring(name, source.module+" "+source.version)
	if !source.ownLibraries {
		shared, err := librariesOf(controller)
		if err != nil {
			return Workload{}, err
		}
		goMod += shared
	}
	build := fmt.Sprintf("%s-%.6x", source.version, sha256.Sum256([]byte(goMod)))
	path, err := ensureOne(ctx, name, build, progress, func(ctx context.Context, work string, _ []program, progress io.Writer) error {
		return source.build(ctx, name, work, goMod, progress)
	})
	return workloadAt(path), err
}

// librariesOf returns the lines of a go.mod that select a program's libraries. They are replacements because one later
// patch of a library would have all that imports it compiled again.
func librariesOf(program string) (lines string, err error) {
	info, err := buildinfo.ReadFile(program)
	if err != nil {
		return "", fmt.Errorf("finding the libraries of %s: %w", program, err)
	}
	for _, dep := range info.Deps {
		if published := version.Of(info, dep.Path); published != "" {
			lines += fmt.Sprintf("replace %s => %[1]s %s\n", dep.Path, published)
		}
	}
	return lines, nil
}

func workloadAt(path string) Workload {
	folder := filepath.Dir(path)
	return Workload{Name: filepath.Base(path), Path: path, CRDs: filepath.Join(folder, crdFolder), Webhooks: filepath.Join(folder, "webhooks")}
}

func (s workloadSource) build(ctx context.Context, name, work, goMod string, progress io.Writer) error {
	module, err := download(ctx, work, s.module+"@"+s.version)
	if err != nil {
		return err
	}
	w := workloadAt(filepath.Join(work, "bin", name))
	for from, to := range map[string]string{"crd/bases": w.CRDs, "webhook": filepath.Join(w.Webhooks, "base")} {
		if err := os.CopyFS(to, os.DirFS(filepath.Join(module, s.config, from))); err != nil {
			return err
		}
	}
	// All three give their webhook configurations the same names.
	if err := writeFiles(w.Webhooks, map[string]string{"kustomization.yaml": "resources: [base]\nnamePrefix: " + name + "-\n"}); err != nil {
		return err
	}
	main, err := os.ReadFile(filepath.Join(module, s.main, "main.go"))
	if err != nil {
		return err
	}
	if err := writeFiles(work, map[string]string{"go.mod": goMod, "main.go": strings.ReplaceAll(string(main), fixedCertFolder, givenCertFolder)}); err != nil {
		return err
	}
	return goInstall(ctx, work, progress, "-mod=mod", "-ldflags=-w", ".")
}
