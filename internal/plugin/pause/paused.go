package pause

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
	"github.com/karpenter-scaledown/scaledown/internal/words"
)

// paused is the result of pause.
type paused struct {
	print.Pause
	TooLate  []drain  `json:"tooLate"`
	Warnings []string `json:"warnings"`

	now time.Time
}

// drain is a removal that goes on in spite of the pause.
type drain struct {
	print.Machine
	NodePool string       `json:"nodePool"`
	Cause    decide.Cause `json:"cause"`
	// Pods counts those that are still to be evicted or waited for.
	Pods int `json:"pods"`
	// ForcedAt is when the node's terminationGracePeriod has the first of its protected pods told to stop.
	ForcedAt time.Time `json:"forcedAt,omitzero"`
}

func (r *paused) addDrains(s *cluster.Snapshot, pause inventory.Pause) {
	r.now = s.Now
	for _, p := range s.Providers {
		for _, n := range p.Nodes {
			// The extension gives up what is not committed, repair aside. Stock finishes all that it has begun.
			goesOn := n.Deleting || n.Committed || n.Disrupting && (p.Controller.Stock() || decide.CauseShownBy(n) == decide.CauseUnhealthy)
			pool := n.Claim.Labels[v1.NodePoolLabelKey]
			if !goesOn || !pause.Covers(pool) {
				continue
			}
			d := drain{Machine: print.MachineOf(n), NodePool: pool, Cause: decide.CauseShownBy(n), Pods: len(n.Movable) + len(n.Completing)}
			for _, pod := range append(lo.Map(n.Protections, func(p inventory.Protection, _ int) *corev1.Pod { return p.Pod }), n.Awaited...) {
				if n.Deleting {
					d.ForcedAt = inventory.Sooner(d.ForcedAt, inventory.ForcedAt(n.Claim, pod).UTC())
				}
			}
			r.TooLate = append(r.TooLate, d)
		}
	}
	slices.SortFunc(r.TooLate, func(a, b drain) int {
		return cmp.Or(cmp.Compare(a.NodePool, b.NodePool), cmp.Compare(a.DisplayName(), b.DisplayName()))
	})
}

func (r *paused) Text(p *print.Page) {
	p.Line("%s", r.Message)
	if len(r.TooLate) > 0 {
		p.Line("It came too late for %s:", words.Count(len(r.TooLate), "node"))
		rows := [][]string{{"NODE", "POOL", "CAUSE", "PODS LEFT", "PROTECTED PODS END"}}
		for _, d := range r.TooLate {
			end := lo.Ternary(d.ForcedAt.IsZero(), print.None, print.Deadline(d.ForcedAt, r.now))
			rows = append(rows, []string{d.DisplayName(), d.NodePool, string(d.Cause), strconv.Itoa(d.Pods), end})
		}
		p.Table(rows)
	} else if !r.now.IsZero() {
		p.Line("No drain is under way.")
	}
	p.Line("To end it: %s", resumeCommand(r.NodePool))
	p.Warnings(r.Warnings)
}

func resumeCommand(pool string) string {
	return "kubectl scaledown resume" + lo.Ternary(pool == "", "", " --nodepool="+pool)
}
