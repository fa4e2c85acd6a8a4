package adapter

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/mod/semver"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// tested has one release of each minor, oldest first. The Makefile and its scripts read it too.
//
//go:embed tested.txt
var tested string

// Tested returns the releases of core that the tests run on.
func Tested() []string { return strings.Fields(tested) }

// Minor is the minor of core that this build's files are for.
var Minor = cmp.Or(newer, older, "v1.15")

// Check returns an error for a release of core of another minor. It logs how this one differs from what the manual describes.
// An unknown version, as of a core in a folder, passes.
func Check(ctx context.Context, release string) error {
	logger := log.FromContext(ctx).WithValues("core", cmp.Or(release, "unknown"))
	if semver.IsValid(release) && semver.MajorMinor(release) != Minor {
		return fmt.Errorf("it was built for Karpenter %s, but on %s; build it with make provider", Minor, release)
	}
	if !slices.Contains(Tested(), release) {
		logger.Info("karpenter-scaledown has not been tested on this release of core", "tested", Tested())
	}
	if len(lacks) > 0 {
		logger.Info("this core lacks features that later ones have", "features", lacks)
	}
	if driftsInPlace(ctx) {
		logger.Info("replacing drifted nodes in spite of InPlaceDrift, since core would reboot them without karpenter-scaledown's checks")
	}
	return nil
}
