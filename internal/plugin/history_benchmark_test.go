package plugin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/plugin/exit"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// BenchmarkHistory runs the whole command, with its paging and decoding, on 5,000 records of 20 pods each. Only the API
// server's own work is left out.
func BenchmarkHistory(b *testing.B) {
	const records, pageSize = 5000, 500
	pages := map[string][]byte{}
	for first := 0; first < records; first += pageSize {
		page := v1alpha1.NodeRemovalList{
			TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "NodeRemovalList"},
			Items:    lo.Times(pageSize, func(i int) v1alpha1.NodeRemoval { return removalOf(first + i) }),
		}
		if next := first + pageSize; next < records {
			page.Continue = strconv.Itoa(next)
		}
		pages[strconv.Itoa(first)] = lo.Must(json.Marshal(page))
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		page := pages[cmp.Or(request.URL.Query().Get("continue"), "0")]
		if strings.HasSuffix(request.URL.Path, "/leases") {
			page = []byte(`{"apiVersion": "coordination.k8s.io/v1", "kind": "LeaseList"}`)
		}
		_, _ = w.Write(page)
	}))
	defer server.Close()
	for name, flags := range map[string][]string{"text": nil, "json": {"--output=json"}} {
		b.Run(name, func(b *testing.B) {
			args := append([]string{"history", "--kubeconfig=" + os.DevNull, "--server=" + server.URL}, flags...)
			before := userTime()
			for b.Loop() {
				streams, _, out, errOut := genericiooptions.NewTestIOStreams()
				if Run(b.Context(), args, streams) != exit.OK || !bytes.Contains(out.Bytes(), []byte(fmt.Sprint("node", records-1))) {
					b.Fatalf("the last record is missing: %s", errOut)
				}
			}
			b.ReportMetric(float64(userTime()-before)/float64(b.N), "user-ns/op")
		})
	}
}

func removalOf(i int) v1alpha1.NodeRemoval {
	const uid = "0f8fad5b-d9cb-469f-a165-70867728950e"
	node, at := fmt.Sprint("node", i), metav1.NewTime(time.Now().Add(-time.Duration(i)*time.Minute))
	return v1alpha1.NodeRemoval{
		ObjectMeta: metav1.ObjectMeta{Name: node, UID: uid, CreationTimestamp: at, Labels: map[string]string{v1.NodePoolLabelKey: "web"}},
		Spec: v1alpha1.NodeRemovalSpec{
			NodePool: "web", Cause: "Drifted", DriftReason: "NodePoolDrifted", Why: "drifted longest",
			Nodes: []v1alpha1.Node{{NodeClaim: node, UID: uid, Node: node, Zone: "a", InstanceType: "m5.large", PricePerHour: "0.096"}},
		},
		Status: v1alpha1.NodeRemovalStatus{
			Phase: v1alpha1.PhaseRemoved, StartedAt: at, CommittedAt: &at, FinishedAt: &at,
			Pods: lo.Times(podsPerNode, func(j int) v1alpha1.Pod {
				return v1alpha1.Pod{Namespace: "shop", Name: fmt.Sprint("api-", i, "-", j), UID: uid, Node: node, Owner: "Deployment/api", Evicted: true}
			}),
		},
	}
}
