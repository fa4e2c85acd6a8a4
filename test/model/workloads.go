package model

import (
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/test/fixture"
)

// pod is a Pod that has a node. Its object is replaced and never changed, since the cache shares it.
type pod struct {
	object *corev1.Pod
	host   *machine
	job    bool
	// service is nil unless the pod is a Deployment's. Any other pod ends at endAt.
	service          *service
	startedAt, endAt time.Time
	// readyAt is when a service's pod becomes Ready, and releasedAt when it was last released for a surge.
	readyAt, releasedAt time.Time
	ready               bool
	protectedAt         time.Time
}

// service is a Deployment of one replica.
type service struct {
	fixture.Service
	pool *pool
	pods []*pod
	// surges means that it asks for them.
	surges bool
	// lostWith is the machine whose turn has evicted its Ready pod, at lostAt. It is nil once another pod is Ready.
	lostWith *machine
	lostAt   time.Time
	// disturbedAt is when it last lost a pod to something that promises no successor.
	disturbedAt time.Time
}

// addPod starts a job, an ordinary pod or nothing.
func (w *world) addPod(m *machine) {
	switch name := fixture.Named(m.name + "-pod" + w.next()); {
	case !m.takesPods() || w.chance(2):
	case w.chance(3):
		w.bind(&pod{object: fixture.Pod(name, fixture.OfJob, fixture.OnCompletion), job: true, endAt: w.within(20)}, m)
	default:
		w.bind(&pod{object: fixture.Pod(name, fixture.OfJob), endAt: w.within(10)}, m)
	}
}

func (w *world) bind(p *pod, m *machine) {
	p.host, p.startedAt = m, w.now
	p.object.UID, p.object.ResourceVersion, p.object.Spec.NodeName = types.UID(p.object.Name), w.next(), m.name
	p.object.CreationTimestamp, p.object.Status.StartTime = metav1.NewTime(w.now), new(metav1.NewTime(w.now))
	m.pods = append(m.pods, p)
	if p.job {
		m.lastJobAt = w.now
		w.note("job started", p.object.Name)
	}
}

func (w *world) editPod(p *pod, change func(*corev1.Pod)) {
	p.object = p.object.DeepCopy()
	change(p.object)
	p.object.ResourceVersion = w.next()
}

func (w *world) endPod(p *pod) {
	p.host.pods = lo.Without(p.host.pods, p)
	if p.job {
		p.host.lastJobAt = w.now
	}
	if p.service != nil {
		p.service.pods = lo.Without(p.service.pods, p)
		w.note("pod ended", p.object.Name)
	}
}

// runPods ends the pods and the protections whose time is up, and makes pods Ready.
func (w *world) runPods() {
	for _, m := range w.machines {
		if inventory.Passed(m.unprotectAt, w.now) {
			m.protectedAt, m.unprotectAt = time.Time{}, time.Time{}
			w.editNode(m, func(node *corev1.Node) { delete(node.Annotations, v1.DoNotDisruptAnnotationKey) })
		}
		for _, p := range m.pods {
			if inventory.Passed(p.endAt, w.now) {
				w.endPod(p)
			} else if !p.ready && inventory.Passed(p.readyAt, w.now) && !m.bad {
				p.ready, p.readyAt, p.service.lostWith = true, w.now, nil
				w.editPod(p, fixture.Ready)
				w.note("pod ready", p.object.Name)
			}
		}
	}
}

// keepServices is the ReplicaSet controller, the scheduler and the provisioner. A pod is made only once there is a node for it.
func (w *world) keepServices() {
	for _, s := range w.services {
		counted := lo.Reject(s.pods, func(p *pod, _ int) bool { return marks.IsReleased(p.object) })
		if len(counted) > 1 {
			surplus := lo.FindOrElse(counted, counted[len(counted)-1], func(p *pod) bool { return !p.ready })
			if surplus.host.deleted() || surplus.host.choice.bound {
				// The pod was handed back because its successor's node has to go too.
				s.disturbedAt = w.now
			}
			w.endPod(surplus)
		}
		if len(counted) > 0 {
			continue
		}
		if host := pick(w, w.machinesOf(s.pool, (*machine).takesPods)); host != nil {
			p := &pod{object: s.Starting(host.name + "-app" + w.next()), service: s}
			if s.surges {
				fixture.Surging(p.object)
			}
			p.readyAt = w.within(lo.Ternary(w.mishap(6), 16, 1))
			s.pods = append(s.pods, p)
			w.bind(p, host)
			w.note("pod started", p.object.Name)
		} else if booting := func(m *machine) bool { return m.node == nil && m.undeleted() }; !s.surges && !s.pool.static() && len(w.machinesOf(s.pool, booting)) == 0 {
			w.launch(s.pool, s.pool.unitSize(), nil)
		}
	}
}
