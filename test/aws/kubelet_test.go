package aws

import (
	"context"
	"path"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/sim/watch"
)

// startKubelets registers a Node for each instance that is launched, since moto's boot nothing. KWOK then runs it.
func startKubelets() {
	GinkgoHelper()
	joined := sets.New[string]()
	follow(&v1.NodeClaim{}, func(object client.Object, gone bool) {
		defer GinkgoRecover()
		claim := object.(*v1.NodeClaim)
		if id := claim.Status.ProviderID; id != "" && !gone && !joined.Has(id) {
			joined.Insert(id)
			Expect(kube.Create(ctx, nodeOf(claim))).To(Succeed())
		}
	})
}

// nodeOf names the Node after its instance.
func nodeOf(claim *v1.NodeClaim) *corev1.Node {
	name := path.Base(claim.Status.ProviderID)
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: lo.Assign(claim.Labels, map[string]string{corev1.LabelHostname: name})},
		Spec:       corev1.NodeSpec{ProviderID: claim.Status.ProviderID, Taints: []corev1.Taint{v1.UnregisteredNoExecuteTaint}},
		Status:     corev1.NodeStatus{Capacity: claim.Status.Capacity.DeepCopy(), Allocatable: claim.Status.Allocatable.DeepCopy()},
	}
}

// follow reports each change to the objects of a kind until the spec ends.
func follow(kind client.Object, observe watch.Handler) {
	GinkgoHelper()
	running, stop := context.WithCancel(ctx)
	DeferCleanup(stop)
	Expect(watch.Start(running, lo.Must(local.RESTConfig()), observe, kind)).Error().NotTo(HaveOccurred())
}
