package e2e

import (
	"context"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/sim/cluster"
	"github.com/karpenter-scaledown/scaledown/test/soak"
)

// soakClient makes the requests of the cluster's users, and repeats them through an outage.
type soakClient struct {
	own  *cluster.Cluster
	kube client.Client
}

func newSoakClient(own *cluster.Cluster) soakClient {
	return soakClient{own: own, kube: lo.Must(client.New(lo.Must(own.RESTConfig()), client.Options{}))}
}

func soakInsist(ctx context.Context, request func() error) {
	GinkgoHelper()
	Eventually(ctx, request).WithTimeout(soakPatience).Should(Succeed())
}

func soakNamed(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

func soakInDefault(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name}
}

func (c soakClient) create(ctx context.Context, object client.Object) {
	soakInsist(ctx, func() error { return client.IgnoreAlreadyExists(c.kube.Create(ctx, object)) })
}

// get reports whether the object exists.
func (c soakClient) get(ctx context.Context, object client.Object) (found bool) {
	soakInsist(ctx, func() error {
		err := c.kube.Get(ctx, client.ObjectKeyFromObject(object), object)
		found = err == nil
		return client.IgnoreNotFound(err)
	})
	return found
}

func (c soakClient) patch(ctx context.Context, object client.Object, format string, args ...any) {
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))
	soakInsist(ctx, func() error { return client.IgnoreNotFound(c.kube.Patch(ctx, object, patch)) })
}

// annotate takes the annotation away for an empty value.
func (c soakClient) annotate(ctx context.Context, object client.Object, key, value string) {
	c.patch(ctx, object, `{"metadata":{"annotations":{%q:%s}}}`, key, lo.Ternary(value == "", "null", fmt.Sprintf("%q", value)))
}

func (c soakClient) delete(ctx context.Context, object client.Object) {
	soakInsist(ctx, func() error { return client.IgnoreNotFound(c.kube.Delete(ctx, object)) })
}

func (c soakClient) pool(ctx context.Context, name string) *v1.NodePool {
	pool := &v1.NodePool{ObjectMeta: soakNamed(name)}
	Expect(c.get(ctx, pool)).To(BeTrue())
	return pool
}

func (c soakClient) claims(ctx context.Context, opts ...client.ListOption) []v1.NodeClaim {
	list := &v1.NodeClaimList{}
	soakInsist(ctx, func() error { return c.kube.List(ctx, list, opts...) })
	return list.Items
}

func (c soakClient) pods(ctx context.Context) []corev1.Pod {
	list := &corev1.PodList{}
	soakInsist(ctx, func() error { return c.kube.List(ctx, list) })
	return list.Items
}

func (c soakClient) members(ctx context.Context, pool string) []v1.NodeClaim {
	return c.claims(ctx, client.MatchingLabels{v1.NodePoolLabelKey: pool})
}

// pickClaim takes a position from 0 to 1, which can be drawn before it is known how many there are.
func (c soakClient) pickClaim(ctx context.Context, position float64) (v1.NodeClaim, bool) {
	serving := lo.Filter(c.claims(ctx), func(claim v1.NodeClaim, i int) bool {
		return soakServing(claim, i) && claim.Labels[v1.NodePoolLabelKey] != soakPair
	})
	if len(serving) == 0 {
		return v1.NodeClaim{}, false
	}
	return serving[int(position*float64(len(serving)))], true
}

func soakServing(claim v1.NodeClaim, _ int) bool {
	return claim.DeletionTimestamp.IsZero() && claim.StatusConditions().IsTrue(v1.ConditionTypeInitialized)
}

func soakNodeOf(claim v1.NodeClaim) *corev1.Node {
	return &corev1.Node{ObjectMeta: soakNamed(claim.Status.NodeName)}
}

// scale returns the resourceVersion of its write.
func (c soakClient) scale(ctx context.Context, name string, replicas int) string {
	soakLog("%s scales to %d", name, replicas)
	pool := &v1.NodePool{ObjectMeta: soakNamed(name)}
	c.patch(ctx, pool, `{"spec":{"replicas":%d}}`, replicas)
	return pool.ResourceVersion
}

func (c soakClient) scaleDeployment(ctx context.Context, name string, replicas int) {
	soakLog("deployment %s scales to %d", name, replicas)
	c.patch(ctx, &appsv1.Deployment{ObjectMeta: soakInDefault(name)}, `{"spec":{"replicas":%d}}`, replicas)
}

// drift takes a version that the pool's template has not had.
func (c soakClient) drift(ctx context.Context, pool, version string) {
	soakLog("%s drifts", pool)
	c.patch(ctx, &v1.NodePool{ObjectMeta: soakNamed(pool)}, `{"spec":{"template":{"metadata":{"labels":{"template":%q}}}}}`, version)
}

// lose deletes the NodeClaim or its Node, whichever is the victim.
func (c soakClient) lose(ctx context.Context, claim v1.NodeClaim, victim client.Object) {
	soakLog("a user deletes %s", victim.GetName())
	c.annotate(ctx, &claim, soak.LostAnnotationKey, "user")
	c.delete(ctx, victim)
}
