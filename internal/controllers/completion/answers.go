package completion

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/karpenter-scaledown/scaledown/internal/fingerprint"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// answerLife catches what the fingerprint leaves out, such as a label or a volume.
const answerLife = 5 * time.Minute

// answers remembers what the simulator has said, for as long as the same pods are on the same nodes.
type answers struct {
	cluster fingerprint.Sum
	since   time.Time
	fits    map[question]bool
}

// question has a fingerprint of each list of nodes.
type question struct{ vacated, shunned fingerprint.Sum }

// refresh forgets the answers that may no longer hold.
func (a *answers) refresh(inv *inventory.Inventory) answers {
	if cluster := fingerprintOf(inv); a.fits == nil || cluster != a.cluster || inv.Now.Sub(a.since) >= answerLife {
		*a = answers{cluster: cluster, since: inv.Now, fits: map[question]bool{}}
	}
	return *a
}

func (a answers) to(vacated, shunned []*inventory.Node, simulate func() (bool, error)) (bool, error) {
	uid := func(n *inventory.Node) types.UID { return n.Claim.UID }
	q := question{vacated: fingerprint.OfEach(vacated, uid), shunned: fingerprint.OfEach(shunned, uid)}
	if fits, known := a.fits[q]; known {
		return fits, nil
	}
	fits, err := simulate()
	if err == nil {
		a.fits[q] = fits
	}
	return fits, err
}

// fingerprintOf sums up which pods are on which nodes, and which of those take more.
func fingerprintOf(inv *inventory.Inventory) (sum fingerprint.Sum) {
	type placed struct {
		pod       types.UID
		node      string
		takesPods bool
	}
	for _, nodes := range [][]*inventory.Node{inv.Nodes, inv.UnmanagedHosts()} {
		for _, n := range nodes {
			at := placed{node: n.Name(), takesPods: n.Initialized && n.InService() && !n.Leaving()}
			sum += fingerprint.Of(at)
			for _, pod := range n.Pods {
				if at.pod = pod.UID; !podutils.IsTerminal(pod) {
					sum += fingerprint.Of(at)
				}
			}
		}
	}
	for _, pod := range inv.Pending {
		sum += fingerprint.Of(placed{pod: pod.UID})
	}
	return sum
}
