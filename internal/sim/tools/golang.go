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
	var installed string
	name := path.Base(importPath)
	err := bundle{
		name:     name + "-" + moduleVersion,
		programs: []program{{name: name, path: &installed}},
		install: func(ctx context.Context, work string, _ []program, progress io.Writer) error {
			return goInstall(ctx, work, importPath+"@"+moduleVersion, progress)
		},
	}.ensure(ctx, progress)
	if err != nil {
		return "", err
	}
	return installed, nil
}

func buildSideModule(ctx context.Context, work string, programs []program, progress io.Writer) error {
	for name, content := range map[string]string{"go.mod": toolsMod, "go.sum": toolsSum} {
		if err := os.WriteFile(filepath.Join(work, name), []byte(content), 0o644); err != nil {
			return err
		}
	}
	if err := goInstall(ctx, work, "tool", progress); err != nil {
		return err
	}
	for _, p := range programs {
		if err := os.Rename(filepath.Join(work, "bin", p.source), filepath.Join(work, "bin", p.name)); err != nil {
			return err
		}
	}
	return nil
}

func goInstall(ctx context.Context, work, pattern string, progress io.Writer) error {
	cmd, err := goCommand(ctx, work, "install", pattern)
	if err != nil {
		return err
	}
	return run(ctx, cmd, progress)
}

// goCommand prepares a go command that works in work and installs into work/bin.
func goCommand(ctx context.Context, work string, args ...string) (*exec.Cmd, error) {
	env := append(os.Environ(), "GOBIN="+filepath.Join(work, "bin"), "GOWORK=off", "GOOS=", "GOARCH=")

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
