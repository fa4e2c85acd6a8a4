package integration

import (
	"context"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilclock "k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kwokv1alpha1 "sigs.k8s.io/karpenter/kwok/apis/v1alpha1"
	core "sigs.k8s.io/karpenter/pkg/controllers"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/events"
	coretest "sigs.k8s.io/karpenter/pkg/test"

	"github.com/karpenter-scaledown/scaledown/internal/core/wiring"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/options"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// runningClock runs like a real one, from the fixtures' Now.
type runningClock struct {
	utilclock.RealClock
	ahead time.Duration
}

func (c runningClock) Now() time.Time                  { return time.Now().Add(c.ahead) }
func (c runningClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }

// The other specs run one controller at a time. This one is for the race detector.
var _ = It("All of core's controllers and the extension's, running at once, remove nodes of each kind and put them on record", func() {
	class := &kwokv1alpha1.KWOKNodeClass{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
	create(class)
	DeferCleanup(kube.Delete, class)
	static, working, byHand := Pool("static", ByRack, Replicas(5)), NewMachine("static", "working", Working, Priority(1)), NewMachine("dynamic", "by-hand", DoNotDisrupt)
	create(static, Pool("dynamic", ByRack))
	join(slices.Concat(
		Alike(2, "static", "rack", Rack("x"), Priority(1)), Alike(1, "static", "single", Priority(1)), Alike(1, "static", "kept"),
		Alike(3, "dynamic", "member", Rack("y")), Alike(4, "dynamic", "idle"), []*Machine{working, byHand},
	)...)

	m, running := newManager(), runningClock{ahead: time.Until(Now)}
	for _, index := range []func(context.Context) func(cache.Cache) error{
		coretest.NodeProviderIDFieldIndexer, coretest.NodeClaimProviderIDFieldIndexer, coretest.NodeClaimNodeClassRefFieldIndexer,
		coretest.NodePoolNodeClassRefFieldIndexer, coretest.VolumeAttachmentFieldIndexer,
	} {
		Expect(index(ctx)(m.GetCache())).To(Succeed())
	}
	flags := options.Defaults()
	flags.MaxScaleDownParallelism, flags.SurgeBeforeEvicting, flags.AvoidableCost = 8, true, true
	cluster := state.NewCluster(running, m.GetClient(), cloudProvider)
	run(m, lo.Must(wiring.Controllers(ctx, wiring.Host{
		Options: flags, Clock: running, Client: m.GetClient(), Live: m.GetAPIReader(), Recorder: recorder, OwnRecorder: delivering{recorder},
		CloudProvider: cloudProvider, Cluster: cluster,
		Core: func(c client.Client, r events.Recorder) controllerList {
			return build(core.NewControllers, m, running, c, r, cluster)
		},
	}))...)

	scale(static, 1)
	Expect(kube.Delete(ctx, byHand.Claim)).To(Succeed())
	Eventually(storedRemovals).Should(ContainElement(And(removalOf(decide.CauseScaledDown, "working"), inPhase(v1alpha1.PhaseWaiting))))
	finish(working.Pods[0])
	Eventually(storedRemovals, 3*time.Minute).Should(And(HaveEach(inPhase(v1alpha1.PhaseRemoved)), ConsistOf(
		removalOf(decide.CauseScaledDown, "rack0", "rack1"), removalOf(decide.CauseScaledDown, "single0"), removalOf(decide.CauseScaledDown, "working"),
		removalOf(decide.CauseDeleted, "by-hand"), removalOf(decide.CauseEmpty, "member0", "member1", "member2"),
		removalOf(decide.CauseEmpty, "idle0"), removalOf(decide.CauseEmpty, "idle1"), removalOf(decide.CauseEmpty, "idle2"), removalOf(decide.CauseEmpty, "idle3"),
	)))
	Expect(claims()).To(ConsistOf(HaveField("Name", "kept0")))
})
