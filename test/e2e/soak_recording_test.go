package e2e

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/karpenter-scaledown/scaledown/internal/sim/cluster"
	"github.com/karpenter-scaledown/scaledown/test/soak"
)

// soakKeys are where etcd has what the checker reads. Nodes go by their old name there.
var soakKeys = []string{
	"/registry/karpenter.sh/nodepools/", "/registry/karpenter.sh/nodeclaims/", "/registry/minions/", "/registry/pods/",
	"/registry/daemonsets/", "/registry/deployments/", "/registry/poddisruptionbudgets/", "/registry/events/",
	"/registry/karpenter-scaledown.github.io/noderemovals/", "/registry/karpenter-scaledown.github.io/disruptionpauses/",
	"/registry/leases/kube-system/karpenter-leader-election",
}

// soakRecording is the history of a cluster so far.
type soakRecording struct {
	// replay is kept out of the goroutine that records, whose delay would make changes look later than they were.
	replay *soak.Replay

	mu sync.Mutex
	// changes have not been replayed yet.
	changes  []soak.Change
	revision int64
	err      error
}

func recordSoak(own *cluster.Cluster) *soakRecording {
	GinkgoHelper()
	running, stop := context.WithCancel(context.Background())
	DeferCleanup(stop)
	writes, err := own.WatchWrites(running)
	Expect(err).NotTo(HaveOccurred())
	r := &soakRecording{replay: soak.NewReplay(soakCap)}
	go func() {
		defer writes.Close()
		for r.add(writes.Next()) {
		}
	}()
	return r
}

// add reports whether the recording is still whole.
func (r *soakRecording) add(writes []cluster.Write, err error) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.err = err
	for _, write := range writes {
		r.revision = write.Revision
		if !slices.ContainsFunc(soakKeys, func(prefix string) bool { return strings.HasPrefix(write.Key, prefix) }) {
			continue
		}
		object, _, err := scheme.Codecs.UniversalDeserializer().Decode(write.Value, nil, nil)
		if err != nil {
			r.err = fmt.Errorf("decoding %s: %w", write.Key, err)
			break
		}
		change := soak.Change{At: time.Now(), Object: object.(client.Object), Gone: write.Deleted}
		change.Object.SetManagedFields(nil)
		r.changes = append(r.changes, change)
	}
	return r.err == nil
}

// advance replays what has been recorded, and returns the revision that it has reached.
func (r *soakRecording) advance() int64 {
	GinkgoHelper()
	r.mu.Lock()
	changes, revision, err := r.changes, r.revision, r.err
	r.changes = nil
	r.mu.Unlock()
	Expect(err).NotTo(HaveOccurred())
	for _, change := range changes {
		r.replay.Apply(change)
	}
	return revision
}

func (r *soakRecording) check() soak.Report {
	GinkgoHelper()
	r.advance()
	return r.replay.Report()
}

// catchUp waits until the recording includes a write.
func (r *soakRecording) catchUp(resourceVersion string) {
	GinkgoHelper()
	Eventually(r.advance).WithTimeout(soakPatience).Should(BeNumerically(">=", lo.Must(strconv.ParseInt(resourceVersion, 10, 64))))
}
