package model

import (
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	"github.com/karpenter-scaledown/scaledown/test/fixture"
)

// keepRemovals is short, so that records are pruned within a run.
const keepRemovals = 3 * time.Minute

// controller is one process of Karpenter with the extension. A crash loses all of it.
type controller struct {
	*world
	cache     cache
	ledger    *removal.Ledger
	workloads inventory.Workloads
	// latest is the last plan of this tick. It is current until the ledger or core's memory changes.
	latest  *removal.Plan
	current bool

	// marked are the machines that core has decided to remove.
	marked sets.Set[*machine]
	// issued are the commands that have been admitted and not started, and commands those in core's queue.
	issued, commands []*command
	// overwritten has the resource versions that the last pass of closing replaced, by Node.
	overwritten map[string]string
	// writes are those that the record writer has fetched and not made.
	writes    *removal.Writes
	checkedAt time.Time
}

var coreContext = fixture.CoreContext()

// start begins a controller with a new ledger.
func (w *world) start() {
	services := lo.Map(w.services, func(s *service, _ int) fixture.Service { return s.Service })
	c := &controller{
		world: w, ledger: removal.NewLedger(keepRemovals), marked: sets.New[*machine](), workloads: fixture.Workloads(services...),
	}
	w.controller = c
	w.note("controller started")
	w.noteRestart()
	c.report(removal.Restored{Records: lo.Map(w.records.list(), func(r *v1alpha1.NodeRemoval, _ int) *v1alpha1.NodeRemoval {
		return r.DeepCopy()
	})})
	c.refresh()
	c.plan()
}

func (c *controller) actors() []func() {
	return []func(){
		c.provision, c.terminate, c.disrupt, c.startCommands, c.runQueue,
		c.shrink, c.closeNodes, c.advanceSurges, c.finish, c.fetchWrites, c.makeWrites,
	}
}

func (c *controller) report(event removal.Event) {
	if c.plant.Event != nil {
		event = c.plant.Event(event)
	}
	if event != nil {
		c.ledger.Apply(event, c.now)
		c.current = false
	}
}

// plan makes a cycle in the engine's order. As there, those who ask with nothing in between share one.
func (c *controller) plan() *removal.Plan {
	if c.latest != nil && c.current {
		return c.latest
	}
	inv := c.build(c.cache.Objects)
	observed := c.ledger.Follow(inv, c.nominations())
	if c.plant.Observed != nil {
		c.plant.Observed(&observed)
	}
	c.latest, c.current = c.ledger.Settle(decide.Decide(inv, observed)), true
	return c.latest
}

// recentPlan may lack the events of this tick.
func (c *controller) recentPlan() *removal.Plan {
	if c.latest != nil {
		return c.latest
	}
	return c.plan()
}

func (c *controller) admit(method decide.Method, offered []pack.Unit, whole bool) []pack.Unit {
	offers := lo.SliceToMap(pack.Nodes(offered...), func(n *inventory.Node) (types.UID, inventory.Weight) { return n.Claim.UID, inventory.Weight{} })
	admitted := c.ledger.Admit(c.plan().Decisions, removal.Bid{Method: method, Offers: offers, Whole: whole})
	c.current = false
	return admitted
}

func (c *controller) build(objects inventory.Objects) *inventory.Inventory {
	objects.Removals, objects.Marked = c.ledger.Records(), sets.New[string]()
	for m := range c.marked {
		objects.Marked.Insert(m.claim.Status.ProviderID)
	}
	if c.plant.Objects != nil {
		c.plant.Objects(&objects)
	}
	inv := inventory.Build(coreContext, objects, c.settings, c.now)
	inv.FindSurges(c.workloads)
	return inv
}
