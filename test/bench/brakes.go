package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/test/fixture"
)

// pauseLargePool has no figure for stock, which cannot be paused.
func (b bench) pauseLargePool(ctx context.Context) ([]row, error) {
	var idle, busy []float64
	err := onPool(ctx, b.ours, "", func(ctx context.Context, p *pool) error {
		if err := p.growTo(ctx, largePool); err != nil {
			return err
		}
		if err := p.start(ctx); err != nil {
			return err
		}
		if _, err := p.rest(ctx); err != nil {
			return err
		}
		for range trials {
			seconds, err := p.timePause(ctx)
			if err != nil {
				return err
			}
			idle = append(idle, seconds)
		}
		for range trials {
			if _, err := p.timeFirstDeletion(ctx, p.shrinkByATenth); err != nil {
				return err
			}
			seconds, err := p.timePause(ctx)
			if err != nil {
				return err
			}
			busy = append(busy, seconds)
			if _, err := p.awaitClaims(ctx, p.size); err != nil {
				return err
			}
		}
		return nil
	})
	return []row{
		newRow("slowest to take hold, 1000 idle nodes (s)", 0, lo.Max(idle), atMost(2)),
		newRow("the same while a tenth is removed (s)", 0, lo.Max(busy), atMost(2)),
	}, err
}

// timePause returns the seconds from before a pause is created until the controller has confirmed it, and resumes.
func (s *site) timePause(ctx context.Context) (float64, error) {
	object, start := fixture.Pause("", "1h"), time.Now()
	if err := s.kube.Create(ctx, object); err != nil {
		return 0, err
	}
	err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, patience, true, func(ctx context.Context) (bool, error) {
		err := s.kube.Get(ctx, client.ObjectKeyFromObject(object), object)
		return len(object.Status.SeenBy) > 0, err
	})
	seconds := time.Since(start).Seconds()
	log.Printf("paused after %.2f s", seconds)
	return seconds, errors.Join(err, s.kube.Delete(ctx, object))
}

const (
	recoveryNodes = 9
	podStart      = 15 * time.Second
)

var recoveryZones = []string{fixture.ZoneA, fixture.ZoneB, fixture.ZoneC}

// recovery rolls two pools zone by zone. The one whose pods were never Ready waits for none, and takes the place of stock.
func (b bench) recovery(ctx context.Context) ([]row, error) {
	var unawaited, awaited time.Duration
	roll := func(into *time.Duration, ready bool) func() error {
		return func() error {
			return onSite(ctx, b.ours, func(s *site) (err error) {
				*into, err = s.timeRollout(ctx, ready)
				return err
			})
		}
	}
	err := together(roll(&unawaited, false), roll(&awaited, true))
	starts := time.Duration(len(recoveryZones)-1) * podStart
	return []row{
		newRow("rollout without and with the wait (s)", unawaited.Seconds(), awaited.Seconds(), nil),
		newRow("the same, less the pods' start (s)", unawaited.Seconds(), (awaited - starts).Seconds(), ratioAtMost(1.1)),
	}, err
}

// timeRollout measures from when replace-after is set until the last old NodeClaim has gone.
func (s *site) timeRollout(ctx context.Context, ready bool) (time.Duration, error) {
	pool := fixture.Pool(poolName, fixture.ZoneByZone, fixture.ConsolidateAfter("Never"), fixture.Budget("100%"),
		fixture.Require(corev1.LabelTopologyZone, recoveryZones...))
	errs := []error{s.kube.Create(ctx, pool)}
	for _, zone := range recoveryZones {
		errs = append(errs, s.kube.Create(ctx, fixture.DeploymentOf(zone, recoveryNodes/len(recoveryZones), fixture.CPU("3"),
			fixture.Selecting(corev1.LabelTopologyZone, zone), fixture.Annotated(fixture.StartTimeKey, lo.Ternary(ready, podStart, time.Hour).String()))))
	}
	old, err := s.awaitClaims(ctx, recoveryNodes)
	if err := errors.Join(append(errs, err)...); err != nil {
		return 0, err
	}
	if _, err := s.Kubectl(ctx, nil, "patch", "kwoknodeclass", "default", "--type=merge", `--patch={"spec":{"nodeRegistrationDelay":"10s"}}`); err != nil {
		return 0, err
	}
	// By then the pods are Ready, and core no longer keeps the nodes for them.
	if err := pause(ctx, 2*podStart); err != nil {
		return 0, err
	}
	start := time.Now()
	before := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, apis.ReplaceAfterAnnotationKey, start.UTC().Format(time.RFC3339))
	if err := s.kube.Patch(ctx, pool, client.RawPatch(types.MergePatchType, before)); err != nil {
		return 0, err
	}
	err = await(ctx, "the old nodes to go", func(ctx context.Context) (bool, error) {
		return lo.NoneBy(old, func(claim v1.NodeClaim) bool {
			return s.watched.Get(ctx, client.ObjectKeyFromObject(&claim), &v1.NodeClaim{}) == nil
		}), nil
	})
	return time.Since(start), err
}
