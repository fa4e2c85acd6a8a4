package removal

import (
	"maps"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

const (
	// freedFor gives core's eviction queue time to come back to a pod that nothing holds any more.
	freedFor = 3 * core.EvictionRetryDelay
	// resumeTime lets core try each step of a drain twice after a restart.
	resumeTime = 2 * core.EvictionRetryDelay
)

// drains remembers when each removal last made progress.
type drains struct {
	// progress is keyed by the NodeClaim's UID, and volumes by the Node's.
	progress map[types.UID]*drainProgress
	volumes  map[types.UID]AwaitsVolumes
}

func newDrains() drains { return drains{volumes: map[types.UID]AwaitsVolumes{}} }

type drainProgress struct {
	stepsLeft int
	movedAt   time.Time
	// heldAt is when each pod was last among decide.HeldPods.
	heldAt map[types.UID]time.Time
}

// AwaitsVolumes says that the drain of a Node waits for so many VolumeAttachments. Names is empty unless it has them all.
type AwaitsVolumes struct {
	Node  types.UID
	Names []string
	Count int
}

func (a AwaitsVolumes) applyTo(l *Ledger, _ time.Time) { l.drains.volumes[a.Node] = a }

// follow returns the progress of each node that is leaving, by its NodeClaim's UID, and forgets all others.
func (d *drains) follow(inv *inventory.Inventory) map[types.UID]decide.Drain {
	found, progress, volumes := map[types.UID]decide.Drain{}, map[types.UID]*drainProgress{}, map[types.UID]AwaitsVolumes{}
	for _, n := range inv.Nodes {
		if !n.Leaving() {
			continue
		}
		var awaited AwaitsVolumes
		if n.Node != nil {
			awaited = d.volumes[n.Node.UID]
			volumes[n.Node.UID] = awaited
		}
		p := d.progress[n.Claim.UID]
		if p == nil {
			p = firstSight(n, inv.Now)
		}
		p.advance(n, decide.StepsLeft(n, inv.Now)+awaited.Count, inv.Now)
		progress[n.Claim.UID] = p
		found[n.Claim.UID] = decide.Drain{Watched: true, MovedAt: p.movedAt, JustFreed: sets.KeySet(p.heldAt), Volumes: awaited.Names, VolumeCount: awaited.Count}
	}
	d.progress, d.volumes = progress, volumes
	return found
}

// firstSight cannot know when a pod last left, so it gives core resumeTime to go on. A whole new minute would let
// frequent restarts hide a stuck drain for ever. One that was stuck before the restart stays so.
func firstSight(n *inventory.Node, now time.Time) *drainProgress {
	stuck := inventory.IsTrue(n.Claim, apis.ConditionTypeBlockerPrefix+string(apis.ReasonDrainStuck))
	movedAt := lo.Latest(n.LeavingSince, now.Add(resumeTime-decide.StuckAfter))
	return &drainProgress{movedAt: lo.Ternary(stuck, time.Time{}, movedAt), heldAt: map[types.UID]time.Time{}}
}

func (p *drainProgress) advance(n *inventory.Node, stepsLeft int, now time.Time) {
	if stepsLeft < p.stepsLeft {
		p.movedAt = now
	}
	p.stepsLeft = stepsLeft
	for pod := range decide.HeldPods(n) {
		p.heldAt[pod] = now
	}
	maps.DeleteFunc(p.heldAt, func(_ types.UID, at time.Time) bool { return now.Sub(at) > freedFor })
}
