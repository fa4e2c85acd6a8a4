package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/sim/cluster"
	"github.com/karpenter-scaledown/scaledown/test/soak"
)

const (
	soakCap  = 4
	soakPace = 2 * time.Second
	// soakPatience bounds each wait. The soak makes no claim about speed.
	soakPatience = 6 * time.Minute
	// soakLull is the longest that a thorough soak goes on for the episodes that have not got to their point.
	soakLull = 12 * time.Minute
	// A shorter soak cannot be expected to see every kind of removal.
	thoroughSoak = 10 * time.Minute
)

var soakEpisodeActivities = append([]soak.Activity{
	soak.NamedRemoved, soak.LaunchFailed, soak.NodeNotReady, soak.DeadlineReached, soak.DaemonOnClosed, soak.FollowerPlaced, soak.DrainStalled,
	soak.ParallelDrift, soak.ClosureWiped, soak.KeptByPause, soak.KeptByWindow,
}, soakInBothKindsOfPool(soak.Aged, soak.Requested, soak.TakenBack, soak.TurnTaken, soak.PauseKept, soak.PastBusyPDB, soak.PastOpensOnDrain,
	soak.Surged, soak.PastSurgePDB)...)

func soakInBothKindsOfPool(activities ...soak.Activity) []soak.Activity {
	return lo.FlatMap(activities, func(a soak.Activity, _ int) []soak.Activity {
		return []soak.Activity{a.InStaticPool(), a.InDynamicPool()}
	})
}

var _ = It("The soak keeps every promise through crashes, handovers and API server restarts", Label("soak"), SpecPriority(2), func(ctx context.Context) {
	length := soakSetting("SOAK_LENGTH", time.Minute, time.ParseDuration)
	seed := soakSetting("SOAK_SEED", GinkgoRandomSeed(), func(s string) (int64, error) { return strconv.ParseInt(s, 10, 64) })
	AddReportEntry("Soak", fmt.Sprintf("SOAK_SEED=%d SOAK_LENGTH=%s", seed, length))
	soakLog("seed %d, length %s", seed, length)

	own, err := cluster.Up(ctx, cluster.Options{ControllerPath: filepath.Join(bin, "karpenter-kwok"), NoController: true})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(own.Down)
	recording := recordSoak(own)
	faults := newSoakFaults(ctx, own, seed, length)
	DeferCleanup(func() {
		if CurrentSpecReport().Failed() {
			keepSoakEvidence(own, recording, faults.replicas)
		}
	})
	users := newSoakClient(own)
	wiper := startSoakWiper(users.kube)
	load, episodes := newSoakLoad(users, seed), newSoakEpisodes(ctx, users, startSoakCloud(users.kube), seed, length)

	// tend stands in for a kubelet and for whoever is on call, and ends the run at the first violation.
	tend := func() soak.Report {
		faults.revive(ctx)
		users.unblockDrains(ctx)
		report := recording.check()
		Expect(report.Violations).To(BeEmpty())
		return report
	}
	atRest := func() []soak.Finding { return tend().Leftovers }
	recording.catchUp(soakSetUp(ctx, users))
	Eventually(ctx, atRest).WithTimeout(soakPatience).Should(BeEmpty())

	pace := time.NewTicker(soakPace)
	defer pace.Stop()
	for start := time.Now(); time.Since(start) < length || !faults.done() || !episodes.allDealt(); <-pace.C {
		Expect(time.Since(start)).To(BeNumerically("<", length+2*soakPatience), "no replica has taken the lead")
		load.step(ctx)
		episodes.step(ctx)
		faults.step(ctx, time.Since(start))
		tend()
	}
	recording.catchUp(load.end(ctx))
	if length >= thoroughSoak {
		// Scale-downs and emptiness go first and keep the cap full, so few replacements begin while the moves go on.
		soakLog("a lull")
		episodes.lull()
		for start := time.Now(); time.Since(start) < soakLull && !lo.Every(lo.Keys(tend().Seen), soakEpisodeActivities); <-pace.C {
			episodes.step(ctx)
		}
	}

	soakLog("settling")
	episodes.stop()
	Eventually(ctx, func(g Gomega) {
		g.Expect(atRest()).To(BeEmpty())
		g.Expect(episodes.unfinished()).To(BeEmpty())
		g.Expect(faults.leader(ctx)).NotTo(BeNil())
		if length >= thoroughSoak {
			// Consolidation comes last among the methods, and may get its first turn only now.
			g.Expect(lo.Keys(recording.check().Seen)).To(ContainElements(soak.Consolidation, soak.FloorReached))
			// Until now some removal was nearly always under way, which excuses a node that is Eligible and stays.
			g.Expect(recording.check().Eligible).To(BeEmpty())
			// In a pause between two turns the cluster only seems to be at rest.
			g.Expect(recording.check().Unreplaced).To(BeEmpty())
		}
	}).WithTimeout(soakPatience).WithPolling(time.Second).MustPassRepeatedly(5).Should(Succeed())
	soakLog("at rest")

	seen := tend().Seen
	AddReportEntry("Exercised", fmt.Sprint(seen, " ", faults.dealt, " ", episodes.dealt, " wiped:", wiper.wiped.Load()))
	Expect(wiper.wiped.Load()).To(BeNumerically(">", 0))
	for _, replica := range faults.replicas {
		// A restart would hide these. Core also panics, on purpose, when it loses its lease.
		log := strings.Split(string(lo.Must(os.ReadFile(replica.Log()))), "\n")
		Expect(lo.Filter(log, func(line string, _ int) bool {
			return strings.Contains(line, "runtime error") || strings.HasPrefix(line, "fatal error")
		})).To(BeEmpty())
	}
	Expect(lo.Keys(seen)).To(ContainElements(soak.JobSucceeded, soak.NodeLost, soak.PoolDeleted, soak.Expired, soak.RemoveRequested))
	if length >= thoroughSoak {
		Expect(lo.Keys(seen)).To(ContainElements(soak.ScaledDown, soak.StaticDrift, soak.Drift, soak.Emptiness, soak.Consolidation,
			soak.GroupRemoved, soak.JobAwaited, soak.CapReached, soak.BudgetReached, soak.FloorReached))
		Expect(lo.Keys(seen)).To(ContainElements(soakEpisodeActivities))
	}
})

func soakSetting[T any](variable string, fallback T, parse func(string) (T, error)) T {
	GinkgoHelper()
	text := os.Getenv(variable)
	if text == "" {
		return fallback
	}
	value, err := parse(text)
	Expect(err).NotTo(HaveOccurred(), "%s is %q, but must be a value such as %v", variable, text, fallback)
	return value
}

// soakLog stamps its lines as the checker's journal does, so that the two can be read together.
func soakLog(format string, args ...any) {
	GinkgoWriter.Println(time.Now().Format(time.StampMilli), fmt.Sprintf(format, args...))
}

// keepSoakEvidence saves what is too long to print, and would go with the cluster.
func keepSoakEvidence(own *cluster.Cluster, recording *soakRecording, replicas []*cluster.Replica) {
	dir := lo.Must(os.MkdirTemp("", "soak-"))
	AddReportEntry("Evidence", dir)
	keep := func(name string, data []byte) {
		Expect(os.WriteFile(filepath.Join(dir, name), data, 0o600)).To(Succeed())
	}
	for _, replica := range replicas {
		log, _ := os.ReadFile(replica.Log())
		keep(replica.Name()+".log", log)
	}
	state, _ := own.Kubectl(context.Background(), nil, "get", "nodepools,nodeclaims,nodes,pods,deployments,replicasets,daemonsets,pdb,events,noderemovals,disruptionpauses", "-o=yaml")
	keep("cluster.yaml", []byte(state))
	journal := recording.check().Journal
	keep("journal.txt", []byte(strings.Join(journal, "\n")))
	GinkgoWriter.Println(strings.Join(lo.Subset(journal, -60, 60), "\n"))
}
