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

const stockName = "karpenter-stock"

//go:embed stock_listen.go.txt
var stockListen string

// Stock is core's own KWOK controller.
type Stock struct {
	Path, Version string
	// CRDs is a folder with that version's manifests. It is empty for the counterpart of a controller, which runs on
	// the same CRDs as that does.
	CRDs string
}

// BuiltOn reports whether the controller is a program built on that published version of core.
func BuiltOn(controller, coreVersion string) bool {
	info, err := buildinfo.ReadFile(controller)
	if err != nil {
		return false
	}
	found, _, err := stockModule(info)
	return err == nil && found == coreVersion
}

// EnsureStock builds core's own KWOK controller, confined to loopback. It takes the versions of core and of every
// library from the given controller, so that the two differ by the extension alone.
func EnsureStock(ctx context.Context, controller string, progress io.Writer) (Stock, error) {
	info, err := buildinfo.ReadFile(controller)
	if err != nil {
		return Stock{}, fmt.Errorf("finding the version of Karpenter in %s: %w", controller, err)
	}
	coreVersion, goMod, err := stockModule(info)
	if err != nil {
		return Stock{}, fmt.Errorf("controller %s: %w", controller, err)
	}
	build := fmt.Sprintf("%s-%.6x", coreVersion, sha256.Sum256([]byte(goMod+stockListen)))
	path, err := ensureOne(ctx, stockName, build, progress, func(ctx context.Context, work string, _ []program, progress io.Writer) error {
		return buildStock(ctx, work, goMod, progress)
	})
	return Stock{Path: path, Version: coreVersion}, err
}

// stockModule returns core's version, and a go.mod that requires what the controller was built from.
func stockModule(info *debug.BuildInfo) (coreVersion, goMod string, err error) {
	var requirements []string
	for _, dep := range info.Deps {
		if published := version.Of(info, dep.Path); published != "" {
			requirements = append(requirements, dep.Path+" "+published)
		}
	}
	if coreVersion = version.Of(info, version.CoreModule); coreVersion == "" {
		return "", "", fmt.Errorf("not built on a published version of %s", version.CoreModule)
	}
	return coreVersion, moduleRequiring(stockName, requirements...), nil
}

func buildStock(ctx context.Context, work, goMod string, progress io.Writer) error {
	if err := writeFiles(work, map[string]string{"go.mod": goMod, "listen.go": stockListen}); err != nil {
		return err
	}
	list, err := goCommand(ctx, work, "list", "-mod=mod", "-f={{.Module.Dir}}", version.CoreModule+"/kwok")
	if err != nil {
		return err
	}
	list.Stderr = progress
	output, err := list.Output()
	if err != nil {
		return fmt.Errorf("fetching %s: %w", version.CoreModule, err)
	}
	core := strings.TrimSpace(string(output))
	if err := checkConfinable(core); err != nil {
		return err
	}
	main, err := os.ReadFile(filepath.Join(core, "kwok", "main.go"))
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(work, "main.go"), main, 0o644); err != nil {
		return err
	}
	return goInstall(ctx, work, progress, "-mod=mod", "-ldflags=-w", ".")
}

// checkConfinable refuses a core that makes its manager another way. It would build, and then listen on every interface.
func checkConfinable(core string) error {
	operator, err := os.ReadFile(filepath.Join(core, "pkg", "operator", "operator.go"))
	if err != nil {
		return err
	}
	if !bytes.Contains(operator, []byte("ctrl.NewManager(")) {
		return fmt.Errorf("%s does not call ctrl.NewManager, so its ports cannot be kept to loopback", core)
	}
	return nil
}
