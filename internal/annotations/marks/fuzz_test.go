package marks_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
)

// poolWith also has an annotation of the user's, which no write may touch.
func poolWith(key, value string) *v1.NodePool {
	return &v1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "web", Annotations: map[string]string{key: value, "users": "own"}}}
}

// The released plugin reads these lists too, so the written form is fixed as well: UIDs between commas.
func FuzzUIDs(f *testing.F) {
	const key = "karpenter.sh/remove-next"
	for _, seed := range []string{"", ",", "b,a,,b", "0f8fad5b-d9cb-469f-a165-70867728950e,7c9e6679-7425-40de-944b-e07fc1f90ae7"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		g := NewWithT(t)
		want := slices.Compact(slices.Sorted(strings.FieldsFuncSeq(value, func(r rune) bool { return r == ',' })))
		pool := poolWith(key, value)
		uids := marks.UIDs(pool, key)
		g.Expect(uids.UnsortedList()).To(ConsistOf(lo.Map(want, func(uid string, _ int) types.UID { return types.UID(uid) })))

		marks.SetUIDs(pool, key, uids)
		g.Expect(marks.UIDs(pool, key)).To(Equal(uids))
		g.Expect(pool.Annotations).To(Equal(lo.OmitByValues(poolWith(key, strings.Join(want, ",")).Annotations, []string{""})))
	})
}

// Another autoscaler writes annotations of the same names, and cleanup must leave those alone.
func FuzzMirrored(f *testing.F) {
	f.Add("karpenter.sh", "cluster-autoscaler.kubernetes.io")
	f.Add("a.example.com", "example.com")
	f.Add("example.com", "a.example.com")
	f.Fuzz(func(t *testing.T, ourPrefix, theirPrefix string) {
		if ourPrefix == theirPrefix || len(validation.IsDNS1123Subdomain(ourPrefix))+len(validation.IsDNS1123Subdomain(theirPrefix)) > 0 {
			t.Skip()
		}
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{}}}
		write := func(manager string, keys ...string) {
			fields := map[string]struct{}{}
			for _, key := range keys {
				node.Annotations[key], fields["f:"+key] = "value", struct{}{}
			}
			entry := metav1.ManagedFieldsEntry{Manager: manager, FieldsV1: &metav1.FieldsV1{}}
			lo.Must0(json.Unmarshal([]byte(`{"f:metadata":{"f:annotations":`+string(lo.Must(json.Marshal(fields)))+`}}`), entry.FieldsV1))
			node.ManagedFields = append(node.ManagedFields, entry)
		}
		ours := []string{ourPrefix + "/scale-down-disabled-reason", ourPrefix + "/scale-down-disabled-reason-timestamp"}
		write("karpenter-scaledown", append(ours, ourPrefix+"/unrelated")...)
		write("another", theirPrefix+"/scale-down-disabled-reason", ourPrefix+"/scale-down-disabled-reason-description")
		NewWithT(t).Expect(marks.Mirrored(node)).To(ConsistOf(ours))
	})
}

// expectNamesPlace wants one line that says which annotation of which object cannot be read.
func expectNamesPlace(g Gomega, err error, key, name string) {
	g.Expect(err.Error()).To(And(ContainSubstring(key), ContainSubstring(" "+name), Not(ContainSubstring("\n"))))
}

func FuzzClosure(f *testing.F) {
	const key = "karpenter.sh/closed"
	for _, seed := range []string{
		`{"since":"2026-01-02T03:04:05Z"}`,
		`{"since":"2026-01-02T03:04:05Z","wait":"1h0m0s","deadline":"2026-01-02T04:04:05Z","cordoned":true,"foreignDaemonSet":true}`,
		`{"since":"2026-01-02T03:04:05+01:00","fromALaterRelease":1}`, `{"since":"2026-01-02T03:04:05+24:00"}`,
		`{"wait":"1h"}`, `{"deadline":"2026-01-02T04:04:05Z"}`, `{"cordoned":true,"since":"today"}`, "", "null",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		g := NewWithT(t)
		node := &corev1.Node{ObjectMeta: poolWith(key, value).ObjectMeta}
		closure, err := marks.ClosureOf(node)
		if err != nil {
			g.Expect(closure).To(BeNil(), "half a record must not lift a cordon or end a wait")
			expectNamesPlace(g, err, key, node.Name)
		} else {
			g.Expect(closure.Deadline.IsZero()).To(Equal(closure.Wait == nil), "a deadline goes with its wait")
			marks.SetClosure(node, closure)
			g.Expect(marks.ClosureOf(node)).To(BeComparableTo(closure))
		}
		marks.SetClosure(node, nil)
		g.Expect(marks.ClosureOf(node)).To(BeNil())
		g.Expect(node.Annotations).To(Equal(map[string]string{"users": "own"}))
	})
}

// patched applies a merge patch of annotations as the API server would.
func patched(g Gomega, claim *v1.NodeClaim, patch []byte) *v1.NodeClaim {
	result := &v1.NodeClaim{}
	data := lo.Must(strategicpatch.StrategicMergePatch(lo.Must(json.Marshal(claim)), patch, result))
	g.Expect(json.Unmarshal(data, result)).To(Succeed())
	g.Expect(result.Annotations).To(HaveKeyWithValue("users", "own"))
	return result
}

func FuzzRequest(f *testing.F) {
	const key = "karpenter.sh/remove-requested"
	for _, seed := range []string{`{"replicas":2,"generation":7}`, `{"replicas":9223372036854775807,"generation":1}`, `{"replicas":2,"generation":"7"}`, "", "true"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		g := NewWithT(t)
		claim := &v1.NodeClaim{ObjectMeta: poolWith(key, value).ObjectMeta}
		request, err := marks.RequestOf(claim)
		claim = patched(g, claim, marks.RequestPatch(claim, nil))
		g.Expect(marks.RequestOf(claim)).To(BeNil())
		if err != nil {
			g.Expect(request).To(BeNil(), "an unreadable record must name no node")
			expectNamesPlace(g, err, key, claim.Name)
			return
		}
		pool := &v1.NodePool{ObjectMeta: metav1.ObjectMeta{Generation: request.Generation}, Spec: v1.NodePoolSpec{Replicas: &request.Replicas}}
		claim = patched(g, claim, marks.RequestPatch(claim, marks.RequestFor(pool, "")))
		g.Expect(marks.RequestOf(claim)).To(Equal(request))
		g.Expect(claim.Annotations[key]).To(MatchJSON(fmt.Sprintf(`{"replicas":%d,"generation":%d}`, request.Replicas, request.Generation)))
	})
}

func FuzzCopiedPoolKeys(f *testing.F) {
	const key = "karpenter.sh/nodepool-keys"
	for _, seed := range []string{`{"karpenter.sh/jobs-run-to-completion":"any-owner","karpenter.sh/max-completion-wait":"1h0m0s"}`, `{"a":"b","c":1}`, "{}", "null", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		g := NewWithT(t)
		claim := &v1.NodeClaim{ObjectMeta: poolWith(key, value).ObjectMeta}
		copied, err := marks.PoolKeysOf(claim)
		if err != nil {
			g.Expect(copied).To(BeEmpty())
			expectNamesPlace(g, err, key, claim.Name)
			return
		}
		stored := patched(g, claim, marks.PoolKeysPatch(claim, copied))
		marks.SetPoolKeys(claim, copied)
		g.Expect(stored.Annotations).To(Equal(claim.Annotations))
		g.Expect(lo.HasKey(claim.Annotations, key)).To(Equal(len(copied) > 0))
		g.Expect(marks.PoolKeysOf(claim)).To(Satisfy(func(reread marks.PoolKeys) bool { return maps.Equal(reread, copied) }))
	})
}

func FuzzFence(f *testing.F) {
	const key, nodes = "karpenter.sh/remove-fence", `"nodes":[{"uid":"u","nodeClaim":"a","node":"n"}]`
	for _, seed := range []string{
		`{` + nodes + `,"replicas":3,"limits":{"nodes":10},"counted":true}`, `{` + nodes + `,"replicas":1,"limits":{}}`,
		`{` + nodes + `,"replicas":0}`, `{` + nodes + `,"replicas":-9223372036854775808}`, `{"nodes":[{}],"replicas":3}`, `{"replicas":3}`, "", "null",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		g := NewWithT(t)
		pool := poolWith(key, value)
		fence, err := marks.FenceOf(pool)
		if err != nil {
			g.Expect(fence).To(BeNil(), "an unreadable record must name no node")
			expectNamesPlace(g, err, key, pool.Name)
			return
		}
		g.Expect(fence.Target() >= 0 && fence.Target() < fence.Replicas).To(BeTrue(), "a fence shrinks its pool")
		marks.SetFence(pool, fence)
		g.Expect(marks.FenceOf(pool)).To(Equal(fence))
		marks.SetFence(pool, nil)
		g.Expect(pool.Annotations).To(Equal(map[string]string{"users": "own"}))
	})
}
