package plugin

import (
	"fmt"
	"io"
	"testing"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/labels"

	. "github.com/karpenter-scaledown/scaledown/internal/fixture"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// large is one static pool of 5,000 nodes with 20 pods each. Of 500 apps, a tenth have a PDB that allows nothing, and a
// fifth of the nodes have a protected pod.
func large() inventory.Objects {
	const nodes, podsPerNode, apps = 5000, 20, 500
	c := ClusterOf(Pool("pool", Replicas(nodes)))
	for app := range apps {
		pdb := PDB(fmt.Sprint("app", app), fmt.Sprint("app", app))
		pdb.Status.DisruptionsAllowed = int32(app % 10)
		c.PDBs = append(c.PDBs, pdb)
	}
	for i := range nodes {
		m := NewMachine("pool", fmt.Sprint("node", i), Zone([]string{ZoneA, ZoneB, ZoneC}[i%3]), Condition(apis.ConditionTypeDisruptionBlocked))
		for j := range podsPerNode {
			Running(Pod(OfReplicaSet, App(fmt.Sprint("app", (i*podsPerNode+j)%apps))))(m)
		}
		if i%5 == 0 {
			Protected(m.Pods[1])
		}
		c.Machines = append(c.Machines, m)
	}
	return c.Objects()
}

// BenchmarkRender measures all that follows the fetch: the entries, the decision and the printing.
func BenchmarkRender(b *testing.B) {
	objects := large()
	for _, command := range []struct {
		name string
		run  func(*snapshot) (result, error)
	}{
		{"why", func(s *snapshot) (result, error) { return s.why(question{selector: labels.Everything(), all: true}) }},
		{"plan", func(s *snapshot) (result, error) { return s.plan("pool", 2500) }},
	} {
		for _, f := range []format{formatText, formatJSON} {
			b.Run(command.name+"/"+string(lo.CoalesceOrEmpty(f, "text")), func(b *testing.B) {
				for b.Loop() {
					lo.Must0(f.print(io.Discard, lo.Must(command.run(newSnapshot(b.Context(), objects, asFound, Now)))))
				}
			})
		}
	}
}
