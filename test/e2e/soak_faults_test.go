package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/sim/cluster"
)

type soakFault string

const (
	leaderCrash    soakFault = "kill -9"
	leaderHandover soakFault = "leader handover"
	apiRestart     soakFault = "API server restart"

	// soakRound is the time that has one fault of each kind, and leaves room for work between them.
	soakRound = 200 * time.Second
	// leastTerm gives a new leader something to be interrupted in.
	leastTerm = 5 * time.Second
)

// soakFaults runs two replicas, and breaks them and the API server to a plan.
type soakFaults struct {
	own      *cluster.Cluster
	replicas []*cluster.Replica
	plan     []plannedFault
	dealt    map[soakFault]int
	// resting is a former leader, which stays down until the other replica has taken over.
	resting *cluster.Replica
	// ledSince is when a leader was first seen after the last fault.
	ledSince time.Time
}

type plannedFault struct {
	fault soakFault
	due   time.Duration
}

func newSoakFaults(ctx context.Context, own *cluster.Cluster, seed int64, length time.Duration) *soakFaults {
	GinkgoHelper()
	f := &soakFaults{own: own, dealt: map[soakFault]int{}}
	for _, name := range []string{"a", "b"} {
		replica, err := own.NewReplica(ctx, name, fmt.Sprint("--max-scale-down-parallelism=", soakCap), "--parallel-drift", "--surge-before-evicting")
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(replica.Down)
		Expect(replica.Start(ctx)).To(Succeed())
		f.replicas = append(f.replicas, replica)
	}
	random := rand.New(rand.NewPCG(uint64(seed), 1))
	kinds := []soakFault{leaderCrash, leaderHandover, apiRestart}
	rounds := max(1, int(length/soakRound))
	slot := float64(length) / float64(rounds*len(kinds))
	for range rounds {
		for _, i := range random.Perm(len(kinds)) {
			f.plan = append(f.plan, plannedFault{kinds[i], time.Duration(slot * (float64(len(f.plan)) + random.Float64()))})
		}
	}
	return f
}

func (f *soakFaults) done() bool { return len(f.plan) == 0 }

// leader is nil between two terms.
func (f *soakFaults) leader(ctx context.Context) *cluster.Replica {
	leader, _ := lo.Find(f.replicas, func(r *cluster.Replica) bool { return r.Leading(ctx) })
	return leader
}

// step deals the next fault if it is due and the cluster has got over the last.
func (f *soakFaults) step(ctx context.Context, elapsed time.Duration) {
	GinkgoHelper()
	leader := f.leader(ctx)
	if f.done() || leader == nil {
		return
	}
	if f.ledSince.IsZero() {
		f.ledSince = time.Now()
	}
	next := f.plan[0]
	if elapsed < next.due || time.Since(f.ledSince) < leastTerm {
		return
	}
	soakLog("FAULT: %s, while %s leads", next.fault, leader.Name())
	switch next.fault {
	case leaderCrash:
		Expect(leader.Kill()).To(Succeed())
	case leaderHandover:
		Expect(leader.Stop()).To(Succeed())
		f.resting = leader
	case apiRestart:
		Expect(f.own.RestartAPIServer(ctx)).To(Succeed())
	}
	f.dealt[next.fault]++
	f.plan, f.ledSince = f.plan[1:], time.Time{}
}

// revive restarts replicas as a kubelet would. They also end by themselves, when an outage costs them their lease.
func (f *soakFaults) revive(ctx context.Context) {
	if f.resting != nil && f.leader(ctx) != nil {
		f.resting = nil
	}
	for _, replica := range f.replicas {
		if replica != f.resting && !replica.Running() {
			soakLog("restarting %s", replica.Name())
			if err := replica.Start(ctx); err != nil {
				soakLog("%v", err)
			}
		}
	}
}
