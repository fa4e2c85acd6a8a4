package surges

import (
	"context"
	"errors"
	"fmt"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide/surge"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// release makes the releases of all attempts, and notes in each what has kept a pod from its own.
func (c *Controller) release(ctx context.Context, inv *inventory.Inventory, steps []*step) (errs error) {
	divided := surge.Divide(inv, lo.FlatMap(steps, func(s *step, _ int) []*inventory.Surge { return s.Release }))
	now, placeless, err := c.place(ctx, divided)
	for _, s := range steps {
		own := lo.Filter(s.Release, func(due *inventory.Surge, _ int) bool { return now.Has(due) })
		// A pod that has not been simulated in this pass is as it was, so that other surges do not renew its wait.
		before := s.attempt.Placeless
		s.attempt.Placeless = sets.New[types.UID]()
		for _, due := range s.Release {
			if placeless.Has(due) || before.Has(due.Pod.UID) && !now.Has(due) {
				s.attempt.Placeless.Insert(due.Pod.UID)
			}
		}
		if err == nil && len(s.Queued)+len(s.Requeue)+len(s.Release) > len(own)+s.attempt.Placeless.Len() {
			s.attempt.TurnAt = inv.Now
		}
		refused, err := c.releaseAll(ctx, inv, s.attempt, own)
		// Each pod's refusal may differ a little, and the node's condition quotes it. So the first one stands.
		if refused == "" || s.attempt.Refusal == "" {
			s.attempt.Refusal, errs = refused, errors.Join(errs, err)
		}
	}
	return errors.Join(errs, err)
}

// place returns the pods to release in this pass, and those whose successors have no room.
func (c *Controller) place(ctx context.Context, divided surge.Releases) (now, placeless sets.Set[*inventory.Surge], _ error) {
	placeless = sets.New[*inventory.Surge]()
	for _, alike := range divided.Careful {
		owner, placed := alike[0].ReplicaSet.UID, 0
		if c.rested(owner) {
			var err error
			if placed, err = c.simulator.Successors(ctx, lo.Map(alike, func(s *inventory.Surge, _ int) *corev1.Pod { return s.Pod })); err != nil {
				return nil, nil, err
			}
		}
		if placed > 0 {
			c.simulated.Delete(owner)
			return sets.New(alike[:placed]...), placeless, nil
		}
		placeless.Insert(alike...)
	}
	return sets.New(divided.Plain...), placeless, nil
}

// releaseAll stops at the first pod that the API server refuses, and returns its answer too.
func (c *Controller) releaseAll(ctx context.Context, inv *inventory.Inventory, a surge.Attempt, surges []*inventory.Surge) (refused string, _ error) {
	for _, s := range surges {
		record := inv.ReleaseRecord(s, a.Deadline(s.Node))
		released, err := c.edit(ctx, s.Pod, func(pod *corev1.Pod) { marks.ReleasePod(pod, s.Deployment, record) })
		if err != nil {
			return err.Error(), fmt.Errorf("releasing pod %s, %w", client.ObjectKeyFromObject(s.Pod), err)
		}
		if released {
			c.notifier.started(s, record)
		}
	}
	return "", nil
}
