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
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/karpenter-scaledown/scaledown/internal/sim/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/soak"
)

const (
	soakCap  = 4
	soakPace = 2 * time.Second
	// soakPatience bounds each wait. The soak makes no claim about speed.
	soakPatience = 6 * time.Minute
	// A shorter soak cannot be expected to see every kind of removal.
	thoroughSoak = 10 * time.Minute
)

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
	load := newSoakLoad(lo.Must(client.New(lo.Must(own.RESTConfig()), client.Options{})), seed)

	// tend stands in for what the local cluster lacks, and ends the run at the first violation.
	tend := func() soak.Report {
		faults.revive(ctx)
		load.bootLostMachines(ctx)
		report := recording.check()
		Expect(report.Violations).To(BeEmpty())
		return report
	}
	atRest := func() []soak.Finding { return tend().Leftovers }
	load.begin(ctx)
	recording.catchUp(load.lastVersion)
	Eventually(ctx, atRest).WithTimeout(soakPatience).Should(BeEmpty())

	pace := time.NewTicker(soakPace)
	defer pace.Stop()
	for start := time.Now(); time.Since(start) < length || !faults.done(); <-pace.C {
		Expect(time.Since(start)).To(BeNumerically("<", length+2*soakPatience), "no replica has taken the lead")
		load.step(ctx)
		faults.step(ctx, time.Since(start))
		tend()
	}

	soakLog("settling")
	load.end(ctx)
	recording.catchUp(load.lastVersion)
	Eventually(ctx, func(g Gomega) {
		g.Expect(atRest()).To(BeEmpty())
		g.Expect(faults.leader(ctx)).NotTo(BeNil())
	}).WithTimeout(soakPatience).WithPolling(time.Second).MustPassRepeatedly(5).Should(Succeed())

	feats := tend().Feats
	AddReportEntry("Exercised", fmt.Sprint(feats, " ", faults.dealt))
	for _, replica := range faults.replicas {
		// A restart would hide these. Core also panics, on purpose, when it loses its lease.
		log := strings.Split(string(lo.Must(os.ReadFile(replica.Log()))), "\n")
		Expect(lo.Filter(log, func(line string, _ int) bool {
			return strings.Contains(line, "runtime error") || strings.HasPrefix(line, "fatal error")
		})).To(BeEmpty())
	}
	Expect(feats).To(HaveKey(soak.JobSucceeded))
	if length >= thoroughSoak {
		Expect(lo.Keys(feats)).To(ContainElements(soak.ScaledDown, soak.StaticDrift, soak.Drift, soak.Emptiness, soak.Consolidation,
			soak.GroupRemoved, soak.JobAwaited, soak.CapReached, soak.BudgetReached, soak.FloorReached))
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
	state, _ := own.Kubectl(context.Background(), nil, "get", "nodepools,nodeclaims,nodes,pods,events", "-o=yaml")
	keep("cluster.yaml", []byte(state))
	journal := recording.check().Journal
	keep("journal.txt", []byte(strings.Join(journal, "\n")))
	GinkgoWriter.Println(strings.Join(lo.Subset(journal, -60, 60), "\n"))
}
