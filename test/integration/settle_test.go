package integration

import (
	"strings"
	"time"

	"github.com/awslabs/operatorpkg/singleton"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// The helpers here find controllers by the names in their logs, so that a spec outlasts a move of the code.

// reconcile runs the controllers whose names begin with any of the prefixes once, over every object of their kind.
func (r rig) reconcile(prefixes ...string) {
	GinkgoHelper()
	for _, c := range r.controllers {
		withName, ok := c.(interface{ Name() string })
		if !ok || !lo.SomeBy(prefixes, func(prefix string) bool { return strings.HasPrefix(withName.Name(), prefix) }) {
			continue
		}
		switch c := c.(type) {
		case singleton.Reconciler:
			Expect(c.Reconcile(ctx)).Error().NotTo(HaveOccurred())
		case reconcile.ObjectReconciler[*v1.NodePool]:
			pools := &v1.NodePoolList{}
			Expect(kube.List(ctx, pools)).To(Succeed())
			reconcileEach(c, lo.ToSlicePtr(pools.Items))
		case reconcile.ObjectReconciler[*v1.NodeClaim]:
			reconcileEach(c, lo.ToSlicePtr(claims()))
		case reconcile.ObjectReconciler[*corev1.Node]:
			reconcileEach(c, lo.ToSlicePtr(nodes()))
		}
	}
}

func reconcileEach[T client.Object](c reconcile.ObjectReconciler[T], objects []T) {
	GinkgoHelper()
	for _, object := range objects {
		Expect(c.Reconcile(ctx, object)).Error().NotTo(HaveOccurred())
	}
}

// settle runs all of the extension's controllers but the disruption loop, twice, so that each sees what the others did.
func (r rig) settle() rig {
	GinkgoHelper()
	for range 2 {
		r.synced().reconcile("scaledown.", "static.deprovisioning")
	}
	return r.synced()
}

// after lets time pass, and settles.
func (r rig) after(wait time.Duration) rig {
	GinkgoHelper()
	clock.Step(wait)
	return r.settle()
}

// closed names the Nodes that take no new pod, as the scheduler sees them.
func closed() []string {
	return lo.FilterMap(nodes(), func(node corev1.Node, _ int) (string, bool) {
		return node.Name, node.Spec.Unschedulable || lo.SomeBy(node.Spec.Taints, func(taint corev1.Taint) bool {
			return taint.Key == apis.AwaitingCompletionTaintKey && taint.Effect == corev1.TaintEffectNoSchedule
		})
	})
}

// editStatus changes the status of a stored object.
func editStatus[T client.Object](object T, edit func(T)) {
	GinkgoHelper()
	object = fresh(object)
	edit(object)
	Expect(kube.Status().Update(ctx, object)).To(Succeed())
}

func pods() []corev1.Pod {
	GinkgoHelper()
	list := &corev1.PodList{}
	Expect(kube.List(ctx, list)).To(Succeed())
	return list.Items
}
