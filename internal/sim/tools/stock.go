package tools

import (
	"bytes"
	"context"
	"crypto/sha256"
	"debug/buildinfo"
	_ "embed"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"

	"github.com/karpenter-scaledown/scaledown/internal/version"
)

const (
	coreModule = version.CoreModule
	stockName  = "karpenter-stock"
)

//go:embed stock_listen.go.txt
var stockListen string

// Stock is core's own KWOK controller.
type Stock struct{ Path, Version string }

// EnsureStock builds core's own KWOK controller, confined to loopback. It takes the versions of core and of every
// library from the given controller, so that the two differ by the extension alone.
func EnsureStock(ctx context.Context, controller string, progress io.Writer) (Stock, error) {
	info, err := buildinfo.ReadFile(controller)
	if err != nil {
		return Stock{}, fmt.Errorf("finding the version of Karpenter in %s: %w", controller, err)
	}
	version, goMod, err := stockModule(info)
	if err != nil {
		return Stock{}, fmt.Errorf("controller %s: %w", controller, err)
	}
	stock := Stock{Version: version}
	err = bundle{
		name:     fmt.Sprintf("%s-%s-%.6x", stockName, version, sha256.Sum256([]byte(goMod+stockListen))),
		programs: []program{{name: stockName, path: &stock.Path}},
		install: func(ctx context.Context, work string, _ []program, progress io.Writer) error {
			return buildStock(ctx, work, goMod, progress)
		},
	}.ensure(ctx, progress)
	return stock, err
}

// stockModule returns core's version, and a go.mod that requires what the controller was built from.
func stockModule(info *debug.BuildInfo) (version, goMod string, err error) {
	var requires strings.Builder
	for _, dep := range info.Deps {
		if dep.Replace != nil {
			continue
		}
		if dep.Path == coreModule {
			version = dep.Version
		}
		fmt.Fprintf(&requires, "require %s %s\n", dep.Path, dep.Version)
	}
	if version == "" {
		return "", "", fmt.Errorf("not built on a published version of %s", coreModule)
	}
	return version, fmt.Sprintf("module %s\ngo %s\n%s", stockName, strings.TrimPrefix(toolchain, "go"), &requires), nil
}

func buildStock(ctx context.Context, work, goMod string, progress io.Writer) error {
	for name, content := range map[string]string{"go.mod": goMod, "listen.go": stockListen} {
		if err := os.WriteFile(filepath.Join(work, name), []byte(content), 0o644); err != nil {
			return err
		}
	}
	list, err := goCommand(ctx, work, "list", "-mod=mod", "-f={{.Module.Dir}}", coreModule+"/kwok")
	if err != nil {
		return err
	}
	list.Stderr = progress
	output, err := list.Output()
	if err != nil {
		return fmt.Errorf("fetching %s: %w", coreModule, err)
	}
	core := strings.TrimSpace(string(output))

	// A core that made its manager another way would build, and then listen on every interface.
	operator, err := os.ReadFile(filepath.Join(core, "pkg", "operator", "operator.go"))
	if err != nil {
		return err
	}
	if !bytes.Contains(operator, []byte("ctrl.NewManager(")) {
		return fmt.Errorf("%s does not call ctrl.NewManager, so its ports cannot be kept to loopback", core)
	}
	main, err := os.ReadFile(filepath.Join(core, "kwok", "main.go"))
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(work, "main.go"), main, 0o644); err != nil {
		return err
	}
	install, err := goCommand(ctx, work, "install", "-mod=mod", "-ldflags=-w", ".")
	if err != nil {
		return err
	}
	return run(ctx, install, progress)
}
