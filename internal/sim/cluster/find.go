package cluster

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"

	"github.com/karpenter-scaledown/scaledown/internal/sim/tools"
	"github.com/karpenter-scaledown/scaledown/internal/version"
)

// findGiven returns an absolute path, which stays valid for a process that opens the cluster from elsewhere.
func findGiven(what, given string) (string, error) {
	path, err := exec.LookPath(given)
	if err != nil {
		return "", fmt.Errorf("finding %s: %w", what, err)
	}
	return filepath.Abs(path)
}

// findCommand locates the command of this module that has the role's name.
func findCommand(ctx context.Context, r role, progress io.Writer) (string, error) {
	if self, err := os.Executable(); err == nil {
		if path, err := exec.LookPath(filepath.Join(filepath.Dir(self), string(r))); err == nil {
			return path, nil
		}
	}
	if path, err := exec.LookPath(string(r)); err == nil {
		return path, nil
	}
	// Only a module that was downloaded has a checksum; a checkout's version may be published nowhere.
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Path == version.Module && info.Main.Sum != "" {
		return tools.EnsureCommand(ctx, version.Module+"/cmd/"+string(r), info.Main.Version, progress)
	}
	return "", fmt.Errorf("%s is neither beside this program nor on PATH; run `make build` and use the programs in bin/", r)
}
