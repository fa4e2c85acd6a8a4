package scenario

import (
	"errors"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// newState has "one" (a) running with a taint, "two" (b, c) gone, and d starting in another pool.
func newState() state {
	claims := []claim{
		{name: "a", node: "node-a", pool: "web", phase: running},
		{name: "b", node: "node-b", pool: "web", phase: gone, departure: 1},
		{name: "c", node: "node-c", pool: "web", phase: gone, departure: 3},
		{name: "d", pool: "ci"},
	}
	job := func(name string, failed int32, condition batchv1.JobConditionType) batchv1.Job {
		return batchv1.Job{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, Labels: map[string]string{"job": name}},
			Status:     batchv1.JobStatus{Failed: failed, Conditions: []batchv1.JobCondition{{Type: condition, Status: corev1.ConditionTrue}}},
		}
	}
	return state{
		claims: claims,
		picks:  picks{"one": {claims: claims[:1], launches: 3}, "two": {claims: claims[1:3], launches: 4}},
		nodes: []corev1.Node{{
			ObjectMeta: metav1.ObjectMeta{Name: "node-a"},
			Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: "k", Effect: corev1.TaintEffectNoSchedule}}},
		}},
		jobs:    []batchv1.Job{job("clean", 0, batchv1.JobComplete), job("retried", 1, batchv1.JobComplete), job("held", 0, batchv1.JobSuspended)},
		outputs: map[string]output{"kubectl get nodes": {text: "node-a"}, "kubectl get x": {text: "x", err: errors.New("no x")}},
	}
}

var _ = Describe("Expectations", func() {
	checks := func(text string) []check { return parseStep[expectAction]("expect: {for: 1s, " + text + "}").checks }

	DescribeTable("hold", func(text string) {
		Expect(verify(checks(text), newState())).To(Succeed())
	},
		Entry(nil, "nodes: {pool: web, count: 1}"),
		Entry(nil, "gone: two, kept: [one]"),
		Entry(nil, "launched: {count: 3, pool: web}"),
		Entry(nil, "launched: {count: 0, since: two}"),
		Entry(nil, "tainted: {nodes: one, key: k}, untainted: {nodes: one, key: k, effect: NoExecute}"),
		Entry(nil, "jobsSucceeded: {selector: job=clean, count: 1}"),
		Entry(nil, `output: {of: kubectl get nodes, contains: "${one.node}"}`),
	)

	DescribeTable("say what was expected and what was seen", func(text, message string) {
		Expect(verify(checks(text), newState())).To(MatchError(message))
	},
		Entry(nil, "nodes: {count: 1}", "expected 1 node, saw 1 running, 1 starting and 0 being removed"),
		Entry(nil, "gone: [one, two]", `expected "one" and "two" gone, saw a running`),
		Entry(nil, "kept: two", `expected "two" kept, saw b gone, c gone`),
		Entry(nil, "launched: {count: 0, since: one}", `expected 0 nodes launched since "one" was picked, saw 1: d`),
		Entry(nil, "untainted: {nodes: [one, two], key: k}", `expected no taint k on "one" and "two", saw a with taints [k:NoSchedule], b gone, c gone`),
		Entry(nil, "order: [two, one]", `expected "two" then "one" gone in that order, saw a running`),
		Entry(nil, "jobsSucceeded: {count: 1}", "expected 1 Job succeeded with no failure, saw 1 succeeded, ns/retried with 1 failed pod, ns/held not complete"),
		Entry(nil, "output: {of: kubectl get nodes, contains: z}", `expected "z" from kubectl get nodes, saw "node-a"`),
		Entry(nil, "output: {of: kubectl get x, contains: x}", `expected "x" from kubectl get x, saw it fail with "x" (no x)`),
	)

	It("wants every node of one name to go before any of the next", func() {
		s := newState()
		s.claims[0].phase, s.claims[0].departure = gone, 4
		Expect(verify(checks("order: [two, one]"), s)).To(Succeed())
		s.claims[0].departure = 2
		Expect(verify(checks("order: [two, one]"), s)).To(MatchError(HaveSuffix(`saw a of "one" go before c of "two"`)))
	})
})

var _ = Describe("Picks", func() {
	choose := func(text string) ([]string, error) {
		s := newState()
		s.claims[1].phase, s.claims[2].phase = running, running
		s.pods = []corev1.Pod{
			{Spec: corev1.PodSpec{NodeName: "node-a"}, Status: corev1.PodStatus{Phase: corev1.PodSucceeded}},
			{Spec: corev1.PodSpec{NodeName: "node-b"}, ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "shop"}}},
			{Spec: corev1.PodSpec{NodeName: "node-c"}, ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet"}}}},
		}
		claims, err := parseStep[pickAction]("pick: {as: p, " + text + "}").choose(s)
		return lo.Map(claims, func(c claim, _ int) string { return c.name }), err
	}

	DescribeTable("take the oldest that match", func(text string, want ...string) {
		Expect(choose(text)).To(Equal(want))
	},
		Entry(nil, "index: 1, count: 2", "b", "c"),
		Entry(nil, "state: busy", "b"),
		Entry(nil, "state: idle, count: 2", "a", "c"),
		Entry(nil, "hosting: app=shop", "b"),
		Entry(nil, "except: one", "b"),
	)

	It("takes no node that is still starting", func() {
		_, err := choose("pool: ci")
		Expect(err).To(MatchError("expected 1 matching node from index 0, saw 0 in all"))
	})
})
