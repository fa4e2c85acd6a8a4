package tools

import (
	"context"
	"fmt"
	"go/version"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/kwok"
)

// toolchain is the Go version that kwok/tools.mod asks for.
const toolchain = "go1.27.3"

// The side module pins etcd, kwok and kwokctl.
var toolsMod, toolsSum = string(lo.Must(kwok.Files.ReadFile("tools.mod"))), string(lo.Must(kwok.Files.ReadFile("tools.sum")))

// EnsureCommand installs a Go command at a published module version, and returns its path.
func EnsureCommand(ctx context.Context, importPath, moduleVersion string, progress io.Writer) (string, error) {
	return ensureOne(ctx, path.Base(importPath), moduleVersion, progress, func(ctx context.Context, work string, _ []program, progress io.Writer) error {
		return goInstall(ctx, work, progress, importPath+"@"+moduleVersion)
	})
}

func buildSideModule(ctx context.Context, work string, _ []program, progress io.Writer) error {
	if err := writeFiles(work, map[string]string{"go.mod": toolsMod, "go.sum": toolsSum}); err != nil {
		return err
	}
	if err := goInstall(ctx, work, progress, "tool"); err != nil {
		return err
	}
	// Go names a program after its package's folder.
	return os.Rename(filepath.Join(work, "bin", "server"), filepath.Join(work, "bin", "etcd"))
}

// buildFromModule installs a command through a module of its own, because go install refuses a published one whose
// go.mod has replacements.
func buildFromModule(ctx context.Context, work, requirement string, progress io.Writer, args ...string) error {
	if err := writeFiles(work, map[string]string{"go.mod": moduleRequiring("tool", requirement)}); err != nil {
		return err
	}
	return goInstall(ctx, work, progress, append([]string{"-mod=mod", "-ldflags=-w"}, args...)...)
}

// moduleRequiring returns a go.mod. Each requirement is a path and a version.
func moduleRequiring(name string, requirements ...string) string {
	goMod := fmt.Sprintf("module %s\ngo %s\n", name, strings.TrimPrefix(toolchain, "go"))
	for _, requirement := range requirements {
		goMod += "require " + requirement + "\n"
	}
	return goMod
}

func writeFiles(folder string, contents map[string]string) error {
	for name, content := range contents {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(content), 0o644); err != nil {
			return err
		}
	}
	return nil
}

func goInstall(ctx context.Context, work string, progress io.Writer, args ...string) error {
	cmd, err := goCommand(ctx, work, append([]string{"install"}, args...)...)
	if err != nil {
		return err
	}
	return run(ctx, cmd, progress)
}

// goCommand prepares a go command that works in work and installs into work/bin.
func goCommand(ctx context.Context, work string, args ...string) (*exec.Cmd, error) {
	env := append(os.Environ(), "GOBIN="+filepath.Join(work, "bin"), "GOWORK=off", "GOFLAGS=", "GOOS=", "GOARCH=")

	probe := exec.CommandContext(ctx, "go", "env", "GOVERSION")
	probe.Dir, probe.Env = filepath.Dir(work), env
	have, err := probe.Output()
	if err != nil {
		return nil, fmt.Errorf("a working Go is needed on PATH: %w", err)
	}
	if version.Compare(strings.TrimSpace(string(have)), toolchain) < 0 {
		env = append(env, "GOTOOLCHAIN="+toolchain)
	}

	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Env = work, env
	return cmd, nil
}
