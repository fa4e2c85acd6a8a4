package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/onsi/ginkgo/v2/types"
	"github.com/samber/lo"
	"golang.org/x/mod/semver"

	"github.com/karpenter-scaledown/scaledown/internal/sim/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/version"
)

var (
	suites = []string{"disruption", "regression"}
	topics = []string{"Drift", "Expiration", "StaticCapacity", "Termination"}
)

// spec is one of core's, in a compiled suite.
type spec struct{ binary, name string }

func findSpecs(ctx context.Context) ([]spec, error) {
	if err := os.MkdirAll(out(), 0o755); err != nil {
		return nil, err
	}
	// The suites need modules that must stay out of our go.mod, which providers inherit.
	for _, name := range []string{*modfile, strings.TrimSuffix(*modfile, ".mod") + ".sum"} {
		content, err := os.ReadFile(name)
		if err == nil {
			err = os.WriteFile(filepath.Join(out(), "suites"+filepath.Ext(name)), content, 0o644)
		}
		if err != nil {
			return nil, err
		}
	}
	var specs []spec
	for _, suite := range suites {
		// Before v1.15 the other suite has those topics.
		if suite == "disruption" && semver.Compare(version.Core(), "v1.15") < 0 {
			continue
		}
		found, err := compile(ctx, suite)
		if err != nil {
			return nil, fmt.Errorf("preparing core's %s suite, %w", suite, err)
		}
		specs = append(specs, found...)
	}
	return specs, nil
}

func compile(ctx context.Context, suite string) ([]spec, error) {
	binary := filepath.Join(out(), suite+".test")
	for _, cmd := range []*exec.Cmd{
		exec.CommandContext(ctx, "go", "test", "-c", "-vet=off", "-mod=mod", "-modfile="+filepath.Join(out(), "suites.mod"), "-o="+binary,
			version.CoreModule+"/test/suites/"+suite),
		exec.CommandContext(ctx, binary, "-ginkgo.dry-run", "-ginkgo.json-report="+binary+".json"),
	} {
		if output, err := cmd.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("%s: %w\n%s", cmd, err, output)
		}
	}
	all, err := readReport(binary + ".json")
	return lo.FilterMap(all, func(r types.SpecReport, _ int) (spec, bool) {
		return spec{binary: binary, name: r.FullText()}, slices.Contains(topics, lo.FirstOrEmpty(r.ContainerHierarchyTexts))
	}), err
}

func readReport(path string) (types.SpecReports, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var reports [1]types.Report
	err = json.Unmarshal(content, &reports)
	return reports[0].SpecReports.WithLeafNodeType(types.NodeTypeIt), err
}

// passes runs the spec on a cluster of its own. An error means that there is no verdict.
func (s spec) passes(ctx context.Context, controller, logPath string) (_ bool, err error) {
	c, err := cluster.Up(ctx, cluster.Options{ControllerPath: controller})
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, c.Down(ctx)) }()
	// Core's specs insist on a cluster without one.
	if output, err := c.Kubectl(ctx, nil, "delete", "kwoknodeclass", "default"); err != nil {
		return false, fmt.Errorf("%w: %s", err, output)
	}
	report := logPath + ".json"
	if err := os.RemoveAll(report); err != nil {
		return false, err
	}
	cmd := exec.CommandContext(ctx, s.binary, "-ginkgo.no-color", "-ginkgo.v", "-ginkgo.json-report="+report, "-ginkgo.focus="+regexp.QuoteMeta(s.name)+"$")
	cmd.Env = []string{"KUBECONFIG=" + c.Kubeconfig()}
	output, failure := cmd.CombinedOutput()
	controllerLog, _ := os.ReadFile(c.ControllerLog())
	ran, err := readReport(report)
	if err := errors.Join(err, ctx.Err(), os.WriteFile(logPath, append(output, controllerLog...), 0o644)); err != nil {
		return false, fmt.Errorf("running %q, %w", s.name, err)
	}
	// A spec that skips itself has not passed.
	return failure == nil && ran.CountWithState(types.SpecStatePassed) > 0, nil
}
