package plugin

import (
	"cmp"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// question is what why was asked.
type question struct {
	node     string
	nodePool string
	selector labels.Selector
	all      bool
}

type answer struct {
	Stock     bool       `json:"stock"`
	Companion *companion `json:"companion,omitempty"`
	Nodes     []verdict  `json:"nodes"`
	Omitted   omitted    `json:"omitted"`
	Notes     []note     `json:"notes"`
	Warnings  []string   `json:"warnings"`

	now     time.Time
	inFull  bool
	caveats []string
	// takeBack has the commands that end the request to replace the one node.
	takeBack []string
}

// omitted counts the nodes that --all would add.
type omitted struct {
	Needed    int `json:"needed"`
	Unmanaged int `json:"unmanaged"`
	Unblocked int `json:"unblocked"`
}

type verdict struct {
	machine
	NodePool string                 `json:"nodePool"`
	Status   metav1.ConditionStatus `json:"status"`
	Reason   apis.Reason            `json:"reason"`
	Message  string                 `json:"message"`
	Since    time.Time              `json:"since,omitzero"`
	Blockers []blocker              `json:"blockers"`
	// ControllerMessage is the condition's, where it has more to say for the same reason.
	ControllerMessage string `json:"controllerMessage,omitempty"`
	// Cause is why the node is wanted gone, if it is.
	Cause     decide.Cause `json:"cause,omitempty"`
	Draining  bool         `json:"draining,omitempty"`
	NotReady  bool         `json:"notReady,omitempty"`
	ExpiresAt time.Time    `json:"expiresAt,omitzero"`
	// ReplaceAt is when the pool's replace-after takes the node.
	ReplaceAt time.Time `json:"replaceAt,omitzero"`

	situation, causeWords, remark string
}

type blocker struct {
	Reason  apis.Reason   `json:"reason"`
	Message string        `json:"message"`
	Objects []described   `json:"objects"`
	Since   time.Time     `json:"since,omitzero"`
	Until   time.Time     `json:"until,omitzero"`
	WayOut  decide.WayOut `json:"wayOut"`

	brief string
	// routine keeps the reason out of the table, unless it is the first.
	routine bool
}

type note struct {
	Object  reference `json:"object"`
	Message string    `json:"message"`
}

func noteOf(n explain.Note) note {
	return note{Object: referenceTo(n.Object.Kind, n.Object), Message: n.Message}
}

func (s *snapshot) why(q question) (*answer, error) {
	var named *inventory.Node
	if q.node != "" {
		if named = s.node(q.node); named == nil && s.unmanagedNode(q.node) == nil {
			return nil, fail(exitNotFound, "no Node or NodeClaim is named %q", q.node)
		}
	} else if q.nodePool != "" {
		if _, _, err := s.pool(q.nodePool); err != nil {
			return nil, err
		}
	}
	a := &answer{Nodes: []verdict{}, Warnings: append([]string{}, s.complaints...), now: s.now, inFull: q.node != ""}
	for _, p := range s.providers {
		a.addManaged(q, p, lo.Filter(p.Nodes, func(n *inventory.Node, _ int) bool {
			return n == named || q.selectsEveryNode() || q.selects(labelsOf(n))
		}))
	}
	namedUnmanaged := s.unmanagedNode(q.node)
	for _, node := range s.unmanaged {
		if named == nil && node == namedUnmanaged || q.selects(node.Labels) {
			a.addUnmanaged(q, node)
		}
	}
	if named != nil && named.Pool != nil {
		a.Warnings = append(a.Warnings, s.fenceWarnings(named.Pool.Name)...)
	} else if q.node == "" {
		a.Warnings = append(a.Warnings, s.fenceWarnings(q.nodePool)...)
	}
	a.Warnings = append(a.Warnings, a.caveats...)
	a.Notes = lo.Uniq(append([]note{}, a.Notes...))
	slices.SortFunc(a.Nodes, compareVerdicts)
	if named != nil && a.Nodes[0].Cause == decide.CauseRequested {
		a.takeBack = takeBackCommands(named.GroupMembers())
	}
	return a, nil
}

func compareVerdicts(x, y verdict) int {
	return cmp.Or(cmp.Compare(x.NodePool, y.NodePool), cmp.Compare(x.name(), y.name()))
}

func (q question) selectsEveryNode() bool {
	return q.node == "" && q.nodePool == "" && q.selector.Empty()
}

func (q question) selects(nodeLabels labels.Set) bool {
	return q.node == "" && (q.nodePool == "" || nodeLabels[v1.NodePoolLabelKey] == q.nodePool) && q.selector.Matches(nodeLabels)
}

func labelsOf(n *inventory.Node) labels.Set {
	if n.Node == nil {
		return n.Claim.Labels
	}
	return labels.Merge(n.Claim.Labels, n.Node.Labels)
}

func (a *answer) addManaged(q question, p provider, nodes []*inventory.Node) {
	if p.stock && (len(nodes) > 0 || q.selectsEveryNode()) {
		a.addStock(p)
	}
	// The notes read every key of every pod and need no decision, so they are gathered meanwhile.
	notes := lo.Async(func() []explain.Note {
		return lo.FlatMap(nodes, func(n *inventory.Node, _ int) []explain.Note { return explain.Notes(p.Inventory, n) })
	})
	asked := lo.Keyify(nodes)
	a.Nodes = slices.Grow(a.Nodes, len(nodes))
	for _, report := range explain.Reports(decide.Decide(p.Inventory, observedIn(p.Inventory))) {
		if !lo.HasKey(asked, report.Node) {
			continue
		}
		if report = withStored(report); !a.omits(q, report) {
			a.Nodes = append(a.Nodes, managedVerdict(report))
		}
	}
	for _, found := range <-notes {
		a.Notes = append(a.Notes, noteOf(found))
	}
}

func managedVerdict(report explain.Report) verdict {
	n := report.Node
	v := verdictOf(machineOf(n), report)
	v.NodePool = n.Claim.Labels[v1.NodePoolLabelKey]
	if !n.Deleting {
		v.ReplaceAt = n.ReplaceAt.UTC()
	}
	switch condition := lo.FromPtr(inventory.Condition(n.Claim, apis.ConditionTypeDisruptionBlocked)); {
	case condition.Reason == string(v.Reason):
		v.Since = lo.CoalesceOrEmpty(report.Since(v.Reason), condition.LastTransitionTime.Time).UTC()
		v.ControllerMessage = lo.Ternary(condition.Message == v.Message, "", condition.Message)
	case condition.Reason == string(apis.ReasonRolloutStuck) && v.Reason == apis.ReasonAwaitingRolloutTurn:
		// The turn may be stuck on what only the controller sees, such as launches that fail.
		v.ControllerMessage = condition.Message
	}
	return v
}

func (a *answer) addUnmanaged(q question, node *corev1.Node) {
	if report := explain.Unmanaged(node); !a.omits(q, report) {
		a.Nodes = append(a.Nodes, verdictOf(machine{Node: node.Name}, report))
	}
}

// observedIn takes the extension's word that consolidation could remove a node. The companion has no simulation behind its word.
func observedIn(inv *inventory.Inventory) decide.Observed {
	observed := decide.Observed{Nodes: map[types.UID]decide.ObservedNode{}}
	if inv.Keys.Stock {
		return observed
	}
	for _, n := range inv.Nodes {
		if lo.FromPtr(inventory.Condition(n.Claim, apis.ConditionTypeDisruptionBlocked)).Reason == string(apis.ReasonEligible) {
			observed.Nodes[n.Claim.UID] = decide.ObservedNode{Consolidation: decide.Verdict{Finding: decide.CanGo}}
		}
	}
	return observed
}

// withStored adds the blockers that only the running controller can know. Its conditions may be some seconds old, so
// they never overrule what the objects show.
func withStored(report explain.Report) explain.Report {
	n, own := report.Node, report.BlockerReasons()
	// What was written before the node was deleted is about another question.
	stale := n.Deleting && report.Since(apis.ReasonDrainStuck).IsZero()
	return report.With(lo.Filter(explain.StoredBlockers(n.Claim), func(b decide.Blocker, _ int) bool {
		// A limit can be both used up and held for a group. Any other reason that the objects show needs no second telling.
		twice := slices.Contains(own, b.Reason) && b.Reason != apis.ReasonBudgetExhausted && b.Reason != apis.ReasonParallelismLimitReached
		return !stale && !twice
	})...)
}

// omits counts the node if it is not to be shown.
func (a *answer) omits(q question, report explain.Report) bool {
	switch {
	case q.all || a.inFull:
		return false
	case report.Reason == apis.ReasonNotAutoscaled:
		a.Omitted.Unmanaged++
	case report.NeedsAttention():
		return false
	case len(report.Blockers) == 0:
		a.Omitted.Unblocked++
	default:
		a.Omitted.Needed++
	}
	return true
}

func verdictOf(m machine, report explain.Report) verdict {
	v := verdict{
		machine: m, Status: report.Status(), Reason: report.Reason, Message: report.Message(),
		Cause: report.Cause, ExpiresAt: report.ExpiresAt().UTC(), situation: report.Situation(), causeWords: report.CauseWords(), remark: report.Remark(),
		Blockers: lo.Map(report.Blockers, func(b decide.Blocker, _ int) blocker {
			return blocker{
				Reason: b.Reason, Message: explain.Sentence(b), Since: report.Since(b.Reason).UTC(), Until: b.Until.UTC(), WayOut: b.WayOut,
				Objects: lo.Map(b.Objects, func(o decide.Object, _ int) described { return describe(o.Kind, o.Object) }),
				brief:   b.Brief, routine: b.Routine && b.Reason != apis.ReasonAwaitingCompletion,
			}
		}),
	}
	if n := report.Node; n != nil {
		v.Draining, v.NotReady = n.Deleting, n.Initialized && !n.Ready
	}
	return v
}
