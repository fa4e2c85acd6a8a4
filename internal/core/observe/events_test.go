package observe

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
)

var _ = Describe("One of core's events", func() {
	meta := metav1.ObjectMeta{Namespace: "shop", Name: "a", UID: "uid", Labels: map[string]string{v1.NodePoolLabelKey: "web"}}
	claim, node, pod := &v1.NodeClaim{ObjectMeta: meta}, &corev1.Node{ObjectMeta: meta}, &corev1.Pod{ObjectMeta: meta}

	DescribeTable("tells the ledger", func(object client.Object, reason, message string, want removal.Event) {
		Expect(eventIn(events.Event{InvolvedObject: object, Reason: reason, Message: message})).To(Equal(want))
	},
		Entry("the cloud's error", claim, events.InsufficientCapacityError, "NodeClaim a event: none left", removal.LaunchFailed{Claim: "a", Error: "none left"}),
		Entry("of a pool without instance types", claim, events.DisruptionBlocked, core.NoInstanceTypesText, removal.NoInstanceTypes{Pool: "web"}),
		Entry("the volumes, in one order", node, "", "Awaiting deletion of bound volumeattachments (y, x)",
			removal.AwaitsVolumes{Node: "uid", Names: []string{"x", "y"}, Count: 2}),
		Entry("only their number, where core names some by chance", node, "", "Awaiting deletion of bound volumeattachments (y, x and 3 other(s))",
			removal.AwaitsVolumes{Node: "uid", Count: 5}),
		Entry("where a pod is headed", pod, events.Nominated, "Pod should schedule on: nodeclaim/web-1, node/ip-1",
			removal.Nominated{Claim: "web-1", Pod: client.ObjectKeyFromObject(pod)}),
	)

	It("tells it nothing otherwise", func() {
		Expect(eventIn(events.Event{InvolvedObject: claim, Reason: events.DisruptionBlocked, Message: "Node is nominated"})).To(BeNil())
	})
})
