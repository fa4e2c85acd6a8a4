// Conformance runs core's own end-to-end specs, from its module, against the extension. A spec that fails is run on
// stock too, and counts against the extension only if it passes there.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/karpenter-scaledown/scaledown/internal/sim/cluster"
)

var (
	bin     = flag.String("bin", "bin", "the folder with karpenter-kwok")
	modfile = flag.String("modfile", "go.mod", "the module file that it was built with")
)

func out() string { return filepath.Join(*bin, "conformance") }

type outcome string

const (
	passed    outcome = "passed"
	bothFail  outcome = "fails on stock too"
	regressed outcome = "FAILED, but passes on stock"
)

func main() {
	log.SetFlags(log.Ltime)
	ctrllog.SetLogger(logr.Discard())
	focus := flag.String("focus", "", "run only the specs whose name matches this regular expression")
	parallel := flag.Uint("parallel", 10, "how many clusters run at once; the specs mostly wait")
	flag.Parse()
	if err := run(*focus, max(1, int(*parallel))); err != nil {
		log.Fatal(err)
	}
}

func run(focus string, parallel int) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	pattern, err := regexp.Compile(focus)
	if err != nil {
		return fmt.Errorf("reading the focus, %w", err)
	}
	ours, stock, err := cluster.FindControllers(ctx, filepath.Join(*bin, "karpenter-kwok"), os.Stderr)
	if err != nil {
		return err
	}
	specs, err := findSpecs(ctx)
	if err != nil {
		return err
	}
	if specs = lo.Filter(specs, func(s spec, _ int) bool { return pattern.MatchString(s.name) }); len(specs) == 0 {
		return fmt.Errorf("no spec matches %q", focus)
	}
	log.Printf("Running %d specs of Karpenter %s; their logs are in %s", len(specs), stock.Version, out())
	outcomes := make([]outcome, len(specs))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for i, s := range specs {
		group.Go(func() (err error) {
			if outcomes[i], err = judge(ctx, s, ours, stock.Path, filepath.Join(out(), fmt.Sprint(i))); err == nil {
				log.Printf("%2d %s: %s", i, outcomes[i], s.name)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	counts := lo.CountValues(outcomes)
	fmt.Printf("%d passed, %d fail on stock too, %d fail only with the extension\n", counts[passed], counts[bothFail], counts[regressed])
	if counts[regressed] > 0 || counts[passed] == 0 {
		return errors.New("the extension does not conform")
	}
	return nil
}

func judge(ctx context.Context, s spec, ours, stock, logPrefix string) (outcome, error) {
	if ok, err := s.passes(ctx, ours, logPrefix+"-scaledown.log"); ok || err != nil {
		return passed, err
	}
	ok, err := s.passes(ctx, stock, logPrefix+"-stock.log")
	return lo.Ternary(ok, regressed, bothFail), err
}
