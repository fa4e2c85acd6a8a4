package tools

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/karpenter-scaledown/scaledown/internal/sim/web"
)

const officialReleases = "https://dl.k8s.io/release"

func installKubernetes(ctx context.Context, work string, programs []program, progress io.Writer) error {
	if micromamba, err := exec.LookPath("micromamba"); err == nil {
		packages := []string{"kubernetes-server=" + KubernetesVersion, "kubernetes-client=" + KubernetesVersion}
		return installFromConda(ctx, micromamba, work, packages, programs, progress)
	}
	if runtime.GOOS != "linux" {
		return fmt.Errorf("there is no official control plane for %s; put micromamba on PATH to use conda-forge's", runtime.GOOS)
	}
	return releases(officialReleases).install(ctx, work, programs, progress)
}

// releases is the URL of a server that is laid out like Kubernetes' download site.
type releases string

func (r releases) install(ctx context.Context, work string, programs []program, progress io.Writer) error {
	for _, p := range programs {
		url := fmt.Sprintf("%s/v%s/bin/%s/%s/%s", r, KubernetesVersion, runtime.GOOS, runtime.GOARCH, p.name)
		_, _ = fmt.Fprintf(progress, "Downloading %s\n", url)
		if err := downloadVerified(ctx, url, filepath.Join(work, "bin", p.name)); err != nil {
			return err
		}
	}
	return nil
}

func downloadVerified(ctx context.Context, url, path string) error {
	var published strings.Builder
	if err := web.Get(ctx, url+".sha256", nil, &published); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o755)
	if err != nil {
		return err
	}
	hash := sha256.New()
	if err := errors.Join(web.Get(ctx, url, nil, io.MultiWriter(file, hash)), file.Close()); err != nil {
		return err
	}
	if got, want := hex.EncodeToString(hash.Sum(nil)), strings.TrimSpace(published.String()); got != want {
		return fmt.Errorf("%s has SHA-256 %s, but %.64q is published for it", url, got, want)
	}
	return nil
}
