package integration

import (
	"context"
	"net/http"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	coordinationv1 "k8s.io/api/coordination/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/core/adapter"
	"github.com/karpenter-scaledown/scaledown/internal/presence"
)

var (
	kwokKind  = schema.GroupKind{Group: "karpenter.kwok.sh", Kind: "KWOKNodeClass"}
	otherKind = schema.GroupKind{Group: "karpenter.example.com", Kind: "OtherNodeClass"}
)

func extensionOf(kind schema.GroupKind) presence.Announcement {
	return presence.OfExtension(marks.Settings{}, sets.New(kind))
}

func dropLeases(ctx context.Context) error {
	return kube.DeleteAllOf(ctx, &coordinationv1.Lease{}, client.InNamespace(presence.Namespace), client.HasLabels{presence.LabelKey})
}

// storeLease leaves the Lease of a controller that crashed after a renewal at the given time.
func storeLease(a presence.Announcement, renewed time.Time) {
	GinkgoHelper()
	Expect(kube.Apply(ctx, a.Renewal("crashed", renewed), client.FieldOwner(marks.FieldOwner))).To(Succeed())
	DeferCleanup(dropLeases)
}

// renewLease keeps a controller's Lease until the spec ends or calls stop.
func renewLease(as *rest.Config, a presence.Announcement) (stop func()) {
	return runRenewer(as, presence.NewRenewer(a))
}

func runRenewer(as *rest.Config, renewer *presence.Renewer) (stop func()) {
	running, cancel := context.WithCancel(ctx)
	stopped := make(chan error)
	go func() { stopped <- renewer.Run(running, as) }()
	stop = sync.OnceFunc(func() {
		cancel()
		Expect(<-stopped).To(Succeed())
	})
	DeferCleanup(dropLeases)
	DeferCleanup(stop)
	return stop
}

func leaseFor(kind schema.GroupKind) presence.Lease {
	GinkgoHelper()
	leases, err := lo.Must(presence.NewReader(config)).List(ctx)
	Expect(err).NotTo(HaveOccurred())
	lease, _ := leases.For(kind)
	return lease
}

// serverAhead makes the API server's clock seem ahead of this machine's.
type serverAhead struct {
	next http.RoundTripper
	by   time.Duration
}

func (s serverAhead) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := s.next.RoundTrip(request)
	if err == nil {
		response.Header.Set("Date", time.Now().Add(s.by).UTC().Format(http.TimeFormat))
	}
	return response, err
}

var _ = Describe("A controller's Lease", func() {
	confirmed := func(as *rest.Config, kind schema.GroupKind, timeout time.Duration) bool {
		GinkgoHelper()
		_, alive, err := lo.Must(presence.NewReader(as)).Confirm(ctx, kind, timeout)
		Expect(err).NotTo(HaveOccurred())
		return alive
	}
	skewed := func(by time.Duration) *rest.Config {
		changed := rest.CopyConfig(config)
		changed.Wrap(func(next http.RoundTripper) http.RoundTripper { return serverAhead{next: next, by: by} })
		return changed
	}

	It("gives the extension's settings and kinds, and ends with a clean shutdown", func() {
		stop := runRenewer(config, part[*presence.Renewer](extended(cappedAt(5))))
		Eventually(leaseFor).WithArguments(kwokKind).Should(And(
			HaveField("State", presence.Running), HaveField("Controller", presence.Extension),
			HaveField("Version", ContainSubstring("Karpenter")), HaveField("Settings", marks.Settings{BudgetsAwaitReboots: adapter.Minor == "v1.16", MaxScaleDownParallelism: 5, SortsBySavings: adapter.Minor == "v1.14"}),
		))
		Expect(leaseFor(otherKind)).To(BeZero())
		stop()
		Expect(leaseFor(kwokKind)).To(And(HaveField("State", presence.Stopped), HaveField("Renewed", BeTemporally("~", time.Now(), presence.Duration))))
	})

	It("needs no more than the rights to create and patch that one Lease", func() {
		limited, _ := accountWith("one-lease", rbacv1.PolicyRule{
			APIGroups: []string{coordinationv1.GroupName}, Resources: []string{"leases"},
			ResourceNames: []string{"karpenter-scaledown.karpenter.kwok.sh"}, Verbs: []string{"create", "patch"},
		})
		stop := renewLease(limited, extensionOf(kwokKind))
		Eventually(leaseFor).WithArguments(kwokKind).Should(HaveField("State", presence.Running))
		stop()
		Expect(leaseFor(kwokKind).State).To(Equal(presence.Stopped))
		Expect(lo.Must(presence.NewReader(limited)).List(ctx)).Error().To(MatchError(presence.ErrForbidden))
	})

	It("is not ended by a leader that has been succeeded", func() {
		stop := renewLease(config, extensionOf(kwokKind))
		Eventually(leaseFor).WithArguments(kwokKind).Should(HaveField("State", presence.Running))
		storeLease(extensionOf(kwokKind), time.Now())
		stop()
		Expect(leaseFor(kwokKind).State).To(Equal(presence.Running))
	})

	It("counts only in its namespace", func() {
		Expect(kube.Apply(ctx, extensionOf(kwokKind).Renewal("tenant", time.Now()).WithNamespace(metav1.NamespaceDefault), client.FieldOwner("tenant"))).To(Succeed())
		DeferCleanup(remove, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: extensionOf(kwokKind).Name()}})
		Expect(leaseFor(kwokKind)).To(BeZero())
	})

	It("is judged by the API server's clock", func() {
		storeLease(extensionOf(kwokKind), time.Now().Add(time.Hour))
		Expect(leaseFor(kwokKind).State).To(Equal(presence.Silent))
		Expect(lo.Must(presence.NewReader(skewed(time.Hour))).List(ctx)).To(HaveField("Items", ConsistOf(HaveField("State", presence.Running))))
	})

	It("confirms a live extension, however short the timeout and whatever the clocks say", func() {
		renewLease(config, extensionOf(kwokKind))
		Eventually(leaseFor).WithArguments(kwokKind).Should(HaveField("State", presence.Running))
		Expect(confirmed(config, kwokKind, time.Millisecond)).To(BeTrue())
		Expect(confirmed(skewed(time.Hour), kwokKind, time.Minute)).To(BeTrue())
		Expect(confirmed(config, otherKind, time.Hour)).To(BeFalse())
	})

	It("confirms no extension that has just died, though a companion runs", func() {
		renewLease(config, presence.OfCompanion(marks.Settings{}))
		storeLease(extensionOf(kwokKind), time.Now())
		Expect(leaseFor(kwokKind)).To(And(HaveField("State", presence.Running), HaveField("Controller", presence.Extension)))
		Expect(confirmed(config, kwokKind, time.Second)).To(BeFalse())
	})

	It("confirms the next leader", func() {
		stop := renewLease(config, extensionOf(kwokKind))
		Eventually(leaseFor).WithArguments(kwokKind).Should(HaveField("State", presence.Running))
		stop()
		answer := make(chan bool, 1)
		go func() {
			defer GinkgoRecover()
			answer <- confirmed(config, kwokKind, time.Minute)
		}()
		Consistently(answer, time.Second).ShouldNot(Receive())
		renewLease(config, extensionOf(kwokKind))
		Eventually(answer).Should(Receive(BeTrue()))
	})
})
