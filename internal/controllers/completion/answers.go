package completion

import (
	"hash/maphash"
	"time"

	"k8s.io/apimachinery/pkg/types"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// answerLife catches what the fingerprint leaves out, such as a label or a volume.
const answerLife = 5 * time.Minute

var seed = maphash.MakeSeed()

// answers keeps the simulator's, for as long as the same pods are on the same nodes.
type answers struct {
	cluster uint64
	since   time.Time
	fits    map[question]bool
}

// question has a fingerprint of each list of nodes.
type question struct{ vacated, shunned uint64 }

// refresh forgets the answers that may no longer hold.
func (a *answers) refresh(inv *inventory.Inventory) answers {
	if cluster := fingerprint(inv); a.fits == nil || cluster != a.cluster || inv.Now.Sub(a.since) >= answerLife {
		*a = answers{cluster: cluster, since: inv.Now, fits: map[question]bool{}}
	}
	return *a
}

func (a answers) to(vacated, shunned []*inventory.Node, simulate func() (bool, error)) (bool, error) {
	var q question
	for _, n := range vacated {
		q.vacated += maphash.Comparable(seed, n.Claim.UID)
	}
	for _, n := range shunned {
		q.shunned += maphash.Comparable(seed, n.Claim.UID)
	}
	if fits, known := a.fits[q]; known {
		return fits, nil
	}
	fits, err := simulate()
	if err == nil {
		a.fits[q] = fits
	}
	return fits, err
}

// fingerprint is a sum, so that the order of the cache's lists makes no difference.
func fingerprint(inv *inventory.Inventory) (sum uint64) {
	type placed struct {
		pod       types.UID
		node      string
		takesPods bool
	}
	for _, nodes := range [][]*inventory.Node{inv.Nodes, inv.UnmanagedHosts()} {
		for _, n := range nodes {
			at := placed{node: n.Name(), takesPods: n.Initialized && n.InService() && !n.Leaving()}
			sum += maphash.Comparable(seed, at)
			for _, pod := range n.Pods {
				if at.pod = pod.UID; !podutils.IsTerminal(pod) {
					sum += maphash.Comparable(seed, at)
				}
			}
		}
	}
	for _, pod := range inv.Pending {
		sum += maphash.Comparable(seed, placed{pod: pod.UID})
	}
	return sum
}
