package disruption

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// freedFor gives core's eviction queue time to come back to a pod that nothing holds any more.
const freedFor = 3 * core.EvictionRetryDelay

// resumeTime lets core try each step of a drain twice after a restart.
const resumeTime = 2 * core.EvictionRetryDelay

// drainBook remembers when each removal last made progress.
type drainBook struct {
	mu sync.Mutex
	// drains is keyed by the NodeClaim's UID, and volumes by the Node's.
	drains  map[types.UID]*drainProgress
	volumes map[types.UID]awaitedVolumes
}

type drainProgress struct {
	stepsLeft int
	movedAt   time.Time
	// heldAt is when each pod was last among decide.HeldPods.
	heldAt map[types.UID]time.Time
}

type awaitedVolumes struct {
	names []string
	count int
}

// follow returns the progress of each node that is leaving, by its NodeClaim's UID, and forgets all others.
func (b *drainBook) follow(inv *inventory.Inventory) map[types.UID]decide.Drain {
	b.mu.Lock()
	defer b.mu.Unlock()
	found, drains, volumes := map[types.UID]decide.Drain{}, map[types.UID]*drainProgress{}, map[types.UID]awaitedVolumes{}
	for _, n := range inv.Nodes {
		if !n.Leaving() {
			continue
		}
		var awaited awaitedVolumes
		if n.Node != nil {
			awaited = b.volumes[n.Node.UID]
			volumes[n.Node.UID] = awaited
		}
		p := b.drains[n.Claim.UID]
		if p == nil {
			p = firstSight(n, inv.Now)
		}
		p.advance(n, decide.StepsLeft(n, inv.Now)+awaited.count, inv.Now)
		drains[n.Claim.UID] = p
		found[n.Claim.UID] = decide.Drain{Watched: true, MovedAt: p.movedAt, JustFreed: sets.KeySet(p.heldAt), Volumes: awaited.names, VolumeCount: awaited.count}
	}
	b.drains, b.volumes = drains, volumes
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

// hear takes the message of any event on a Node.
func (b *drainBook) hear(node types.UID, message string) {
	match := core.AwaitedVolumes.FindStringSubmatch(message)
	if match == nil {
		return
	}
	names := slices.Sorted(strings.SplitSeq(match[1], ", "))
	awaited := awaitedVolumes{names: names, count: len(names)}
	// Which five of more core names is up to chance.
	if others, err := strconv.Atoi(match[2]); err == nil {
		awaited = awaitedVolumes{count: len(names) + others}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.volumes == nil {
		b.volumes = map[types.UID]awaitedVolumes{}
	}
	b.volumes[node] = awaited
}
