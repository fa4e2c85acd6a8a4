package scenario

import (
	"context"
	"fmt"
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/karpenter-scaledown/scaledown/internal/sim/tools"
)

// listSpy notes the limit of each list that goes to the API server, by path.
type listSpy struct {
	next   http.RoundTripper
	limits map[string][]string
}

func (s listSpy) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet {
		s.limits[request.URL.Path] = append(s.limits[request.URL.Path], request.URL.Query().Get("limit"))
	}
	return s.next.RoundTrip(request)
}

var _ = It("A run reads the whole cluster, in pages", func(ctx context.Context) {
	log.SetLogger(GinkgoLogr)
	paths, err := tools.Ensure(ctx, GinkgoWriter)
	Expect(err).NotTo(HaveOccurred())
	env := &envtest.Environment{UseExistingCluster: new(false), ControlPlaneStartTimeout: 3 * time.Minute, ControlPlaneStopTimeout: time.Minute}
	env.ControlPlane.Etcd = &envtest.Etcd{Path: paths.Etcd}
	env.ControlPlane.GetAPIServer().Path = paths.KubeAPIServer
	env.ControlPlane.GetAPIServer().Configure().Set("bind-address", "127.0.0.1")
	config, err := env.Start()
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(env.Stop)
	limits := map[string][]string{}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return listSpy{next: next, limits: limits} })
	kube := lo.Must(client.New(config, client.Options{}))
	names := lo.Times(501, func(i int) string { return fmt.Sprintf("node-%03d", i) })
	for _, name := range names {
		Expect(kube.Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}})).To(Succeed())
	}

	seen, err := (&runner{client: kube, history: &history{}}).observe(ctx, nil)
	Expect(err).NotTo(HaveOccurred())
	Expect(lo.Map(seen.nodes, func(node corev1.Node, _ int) string { return node.Name })).To(Equal(names))
	Expect(limits).To(And(
		HaveKeyWithValue("/api/v1/nodes", []string{"500", "500"}),
		HaveKeyWithValue("/api/v1/pods", []string{"500"}),
		HaveKeyWithValue("/apis/batch/v1/jobs", []string{"500"}),
	))
})
