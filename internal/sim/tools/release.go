package tools

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"

	"github.com/karpenter-scaledown/scaledown/internal/version"
)

const crdFolder = "crds"

//go:embed release_env.go.txt
var releaseEnv string

var releaseVersion = regexp.MustCompile(`^v1\.\d+\.\d+$`)

// EnsureRelease builds core's own KWOK controller at a version such as v1.8.2, with that version's go.mod, and confined
// to loopback.
func EnsureRelease(ctx context.Context, coreVersion string, progress io.Writer) (Stock, error) {
	if !releaseVersion.MatchString(coreVersion) {
		return Stock{}, fmt.Errorf("%q is not a version of Karpenter such as v1.8.2", coreVersion)
	}
	build := fmt.Sprintf("%s-%.6x", coreVersion, sha256.Sum256([]byte(stockListen+releaseEnv)))
	path, err := ensureOne(ctx, stockName, build, progress, func(ctx context.Context, work string, _ []program, progress io.Writer) error {
		return buildRelease(ctx, work, coreVersion, progress)
	})
	if err != nil {
		return Stock{}, err
	}
	return Stock{Path: path, Version: coreVersion, CRDs: filepath.Join(filepath.Dir(path), crdFolder)}, nil
}

func buildRelease(ctx context.Context, work, coreVersion string, progress io.Writer) error {
	core, err := download(ctx, work, version.CoreModule+"@"+coreVersion)
	if err != nil {
		return err
	}
	if err := checkConfinable(core); err != nil {
		return err
	}
	// The module cache is read-only, and the main package needs two more files.
	if err := os.CopyFS(work, os.DirFS(core)); err != nil {
		return err
	}
	if err := writeFiles(filepath.Join(work, "kwok"), map[string]string{"listen.go": stockListen, "env.go": releaseEnv}); err != nil {
		return err
	}
	bin := filepath.Join(work, "bin")
	for _, owner := range []string{"pkg", "kwok"} {
		if err := os.CopyFS(filepath.Join(bin, crdFolder), os.DirFS(filepath.Join(core, owner, "apis", "crds"))); err != nil {
			return err
		}
	}
	if err := goInstall(ctx, work, progress, "-buildvcs=false", "-ldflags=-w", "./kwok"); err != nil {
		return err
	}
	return os.Rename(filepath.Join(bin, "kwok"), filepath.Join(bin, stockName))
}

// download returns the folder of a module@version in the module cache.
func download(ctx context.Context, work, module string) (string, error) {
	cmd, err := goCommand(ctx, work, "mod", "download", "-json", module)
	if err != nil {
		return "", err
	}
	// The go command gives the cause of a failure in its JSON.
	output, failure := cmd.Output()
	var answer struct{ Dir string }
	if failure == nil {
		failure = json.Unmarshal(output, &answer)
	}
	if failure != nil {
		return "", fmt.Errorf("fetching %s: %w\n%s", module, failure, output)
	}
	return answer.Dir, nil
}
