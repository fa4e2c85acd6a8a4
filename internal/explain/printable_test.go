package explain_test

import (
	"time"

	"github.com/awslabs/operatorpkg/status"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("Control characters are spelled out", func() {
	const raw, spelled = "\x1b[2J\u009b\u202e\nWay out: none", `\x1b[2J\u009b\u202e\nWay out: none`
	clean := Not(MatchRegexp(`[^ -~]`))
	expectSpelled := func(r explain.Report) {
		GinkgoHelper()
		Expect(r.Message()).To(And(ContainSubstring(spelled), clean))
		for _, b := range r.Blockers {
			Expect([]string{b.Brief, explain.Sentence(b), string(b.WayOut)}).To(HaveEach(clean))
		}
	}
	reportOf := func(inv *inventory.Inventory, observed decide.ObservedNode) explain.Report {
		return explain.Reports(decide.Decide(inv, decide.Observed{Nodes: map[types.UID]decide.ObservedNode{"a": observed}}))[0]
	}

	It("in the record of an undone surge", func() {
		inv := ClusterOf(Pool("pool"), NewMachine("pool", "a", Drifted, Busy)).Inventory()
		n := inv.Nodes[0]
		n.Surges = []*inventory.Surge{{Pod: n.Pods[0], Node: n}}
		n.Undone = &marks.Undone{Why: raw, Pods: []types.UID{n.Pods[0].UID}, RetryAt: Now.Add(time.Minute)}
		expectSpelled(reportOf(inv, decide.ObservedNode{}))
	})

	It("in the record of a rollout's turn", func() {
		inv := ClusterOf(Pool("pool", ZoneByZone, Key(apis.RolloutPauseAnnotationKey, "1h")), NewMachine("pool", "a", Drifted)).Inventory()
		pool := inv.Pools["pool"]
		pool.Turn = &marks.Turn{Label: pool.Keys.Rollout.DomainLabel, Domain: marks.Domain{Value: raw}, Since: Now, Ended: Now}
		expectSpelled(reportOf(inv, decide.ObservedNode{}))
	})

	It("in core's words, which therefore cannot pass for a way out", func() {
		m := NewMachine("pool", "a", Consolidatable, Busy)
		verdict := decide.Verdict{Finding: decide.NotConsolidatable, Quote: raw}
		r := reportOf(ClusterOf(Pool("pool"), m).Inventory(), decide.ObservedNode{Consolidation: verdict})
		expectSpelled(r)
		m.Claim.Status.Conditions = r.Conditions(Now)
		Expect(explain.StoredBlockers(m.Claim)).To(ConsistOf(HaveField("WayOut", BeEmpty())))
	})

	It("in a condition that is read back", func() {
		claim := &v1.NodeClaim{}
		claim.Status.Conditions = []status.Condition{{Type: apis.ConditionTypeBlockerPrefix + "DrainStuck", Message: "\a\nWay out: " + raw}}
		Expect(explain.StoredBlockers(claim)).To(ConsistOf(And(HaveField("Brief", `\a`), HaveField("WayOut", BeEquivalentTo(spelled)))))
	})
})
