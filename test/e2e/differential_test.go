package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/sim/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/sim/watch"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
	"github.com/karpenter-scaledown/scaledown/test/soak/differential"
)

const (
	// For flaps half-periods the workload flaps, the budgets that never open stand, and the nodes drift.
	flaps, flapPeriod = 8, 9 * time.Second
	// restPatience is how long a cluster may take to come to rest after the last change, and to finish its drift.
	restPatience = 8 * time.Minute
)

// side is one of the two clusters of a differential run.
type side struct {
	*cluster.Cluster
	kube client.Client

	mu       sync.Mutex
	recorder *differential.Recorder
}

func (s *side) record(use func(r *differential.Recorder, now time.Time)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	use(s.recorder, time.Now())
}

func (s *side) outcome() (o differential.Outcome) {
	s.record(func(r *differential.Recorder, now time.Time) { o = r.Outcome(now) })
	return o
}

func (s *side) patch(ctx context.Context, object client.Object, format string, args ...any) {
	GinkgoHelper()
	Expect(s.kube.Patch(ctx, object.DeepCopyObject().(client.Object), client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...)))).To(Succeed())
}

func (s *side) create(ctx context.Context, object client.Object) {
	GinkgoHelper()
	Expect(client.IgnoreAlreadyExists(s.kube.Create(ctx, object.DeepCopyObject().(client.Object)))).To(Succeed())
}

func (s *side) up(ctx context.Context, options cluster.Options) {
	GinkgoHelper()
	options.ControllerPath = filepath.Join(bin, "karpenter-kwok")
	var err error
	s.Cluster, err = cluster.Up(ctx, options)
	Expect(err).NotTo(HaveOccurred())
	config := lo.Must(s.RESTConfig())
	s.kube, s.recorder = lo.Must(client.New(config, client.Options{})), differential.NewRecorder()
	Expect(watch.Start(ctx, config, func(object client.Object, gone bool) {
		s.record(func(r *differential.Recorder, now time.Time) { r.Observe(object, gone, now) })
	}, &corev1.Pod{}, &corev1.Node{}, &v1.NodeClaim{})).Error().NotTo(HaveOccurred())
}

func (s *side) down(ctx context.Context) {
	if s.Cluster == nil {
		return
	}
	if CurrentSpecReport().Failed() {
		state, _ := s.Kubectl(ctx, nil, "get", "nodeclaims,noderemovals,pods,events", "--all-namespaces", "-o", "wide")
		GinkgoWriter.Printf("%s\n%s\n", state, lo.Must(os.ReadFile(s.ControllerLog())))
	}
	Expect(s.Down(ctx)).To(Succeed())
}

// setUp has the urgent pods run first, so that they preempt none of the others on the way.
func (s *side) setUp(ctx context.Context, load *differentialLoad, pool *v1.NodePool) {
	GinkgoHelper()
	Expect(s.Kubectl(ctx, nil, "patch", "kwoknodeclass", "default", "--type=merge", `--patch={"spec":{"nodeRegistrationDelay":"3s"}}`)).Error().NotTo(HaveOccurred())
	for _, object := range load.before {
		s.create(ctx, object)
	}
	for _, pdb := range load.guards {
		s.create(ctx, pdb)
	}
	for _, d := range load.deployments {
		s.create(ctx, d)
	}
	s.create(ctx, pool)
	s.awaitAvailable(ctx)
	s.record(func(r *differential.Recorder, now time.Time) { r.Begin(now, load.guarded...) })
}

func (s *side) awaitAvailable(ctx context.Context) {
	GinkgoHelper()
	Eventually(ctx, func(g Gomega) {
		list := &appsv1.DeploymentList{}
		g.Expect(s.kube.List(ctx, list)).To(Succeed())
		for _, d := range list.Items {
			g.Expect(d.Status.AvailableReplicas).To(Equal(*d.Spec.Replicas), d.Name)
		}
	}).WithTimeout(soakPatience).Should(Succeed())
}

// play drifts the nodes under the flapping workload, and then gives consolidation work. While both run, it is luck
// whether consolidation takes the room that the last drifted node needs, and that costs either side launches.
func (s *side) play(ctx context.Context, load *differentialLoad, pool *v1.NodePool) {
	GinkgoHelper()
	s.patch(ctx, pool, `{"spec":{"disruption":{"budgets":[{"nodes":"3"}]},"template":{"metadata":{"labels":{"template":"new"}}}}}`)
	pace := time.NewTicker(flapPeriod)
	defer pace.Stop()
	for i := range flaps {
		<-pace.C
		s.patch(ctx, load.flapping, `{"spec":{"replicas":%d}}`, 2+i%2)
	}
	s.record((*differential.Recorder).Unguard)
	for _, pdb := range load.guards {
		Expect(s.kube.Delete(ctx, pdb.DeepCopy())).To(Succeed())
	}
	Eventually(ctx, func() (string, error) {
		return s.Kubectl(ctx, nil, "get", "nodeclaims", "--selector=template!=new", "--output=name")
	}).WithTimeout(restPatience).WithPolling(3 * time.Second).Should(BeEmpty())
	// A ReplicaSet deletes unready pods first, whatever their cost. A shrink while the last node's pods start would empty
	// that zone, on whichever side it happened to.
	s.awaitAvailable(ctx)
	s.patch(ctx, pool, `{"spec":{"disruption":{"consolidateAfter":"10s"}}}`)
	s.patch(ctx, load.shrinking, `{"spec":{"replicas":%d}}`, *load.shrinking.Spec.Replicas/3)
	for deadline := time.Now().Add(restPatience); time.Now().Before(deadline) && !s.outcome().AtRest && ctx.Err() == nil; {
		<-pace.C
	}
}

func bothAtOnce(stock, ours func()) {
	var both sync.WaitGroup
	for _, run := range []func(){stock, ours} {
		both.Go(func() {
			defer GinkgoRecover()
			run()
		})
	}
	both.Wait()
	Expect(CurrentSpecReport().Failed()).To(BeFalse())
}

// differentialSeeds gives "make test" the first seed, and "make soak" as many as it asks for.
func differentialSeeds() []TableEntry {
	first, _ := strconv.Atoi(os.Getenv("SOAK_SEED"))
	count, _ := strconv.Atoi(os.Getenv("SOAK_SEEDS"))
	return lo.Times(max(1, count), func(i int) TableEntry { return Entry(nil, SpecPriority(2), int64(max(1, first)+i)) })
}

var _ = DescribeTable("Surges and ranks do no worse than stock", Label("differential"), func(ctx context.Context, seed int64) {
	load := newDifferentialLoad(seed)
	pool := Pool("pool", Budget("0"), ConsolidateAfter("Never"), waitingAtMost(45*time.Second), Require(corev1.LabelTopologyZone, ZoneA, ZoneB, ZoneC))
	var stock, ours side
	DeferCleanup(stock.down)
	DeferCleanup(ours.down)
	bothAtOnce(
		func() { stock.up(ctx, cluster.Options{StockVersion: cluster.CurrentStock}) },
		func() {
			ours.up(ctx, cluster.Options{ControllerArgs: []string{surgeFlag, "--rank-all-nodes"}})
		})
	bothAtOnce(func() { stock.setUp(ctx, load, pool) }, func() { ours.setUp(ctx, load, pool) })
	bothAtOnce(func() { stock.play(ctx, load, pool) }, func() { ours.play(ctx, load, pool) })

	AddReportEntry("Differential", fmt.Sprintf("SOAK_SEED=%d\nstock %+v\nours  %+v", seed, stock.outcome(), ours.outcome()))
	Expect(differential.Compare(stock.outcome(), ours.outcome())).To(BeEmpty())
	By("having surged at all")
	Expect(ours.Kubectl(ctx, nil, "get", "events", "--all-namespaces")).To(ContainSubstring("SurgeSucceeded"))
}, func(seed int64) string { return fmt.Sprint("with seed ", seed) }, differentialSeeds())
