package marks_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/marks"
)

const settingsKey = "karpenter.sh/scaledown-settings"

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

func FuzzSettingsText(f *testing.F) {
	for _, seed := range []string{"", "{}", "null", "[]", `{"maxScaleDownParallelism":5}`, `{"maxScaleDownParallelism":5,"terminateFirstDrift":"no"}`, `{"fromALaterRelease":1}`, "{\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		g := NewWithT(t)
		pool := poolWith(settingsKey, value)
		settings, err := marks.SettingsOf(pool)
		if err != nil {
			g.Expect(settings).To(BeZero(), "half a value must not be used")
			g.Expect(err.Error()).To(And(ContainSubstring(settingsKey), ContainSubstring("nodepool web"), Not(ContainSubstring("\n"))))
			return
		}
		marks.SetSettings(pool, settings)
		g.Expect(marks.SettingsOf(pool)).To(Equal(settings))
		g.Expect(lo.HasKey(pool.Annotations, settingsKey)).To(Equal(settings != marks.Settings{}))
		g.Expect(pool.Annotations).To(HaveKeyWithValue("users", "own"))
	})
}

// releasedSettings is the JSON as the first release writes and reads it.
type releasedSettings struct {
	Cap            int  `json:"maxScaleDownParallelism,omitempty"`
	Honor          bool `json:"honorClusterAutoscalerAnnotations,omitempty"`
	DeletionCost   bool `json:"podDeletionCostManagement,omitempty"`
	TerminateFirst bool `json:"terminateFirstDrift,omitempty"`
}

func FuzzReleasedSettings(f *testing.F) {
	f.Add(5, true, false, false)
	f.Add(0, false, true, false)
	f.Add(1<<31-1, false, false, true)
	f.Fuzz(func(t *testing.T, limit int, honor, deletionCost, terminateFirst bool) {
		g := NewWithT(t)
		released := releasedSettings{Cap: limit, Honor: honor, DeletionCost: deletionCost, TerminateFirst: terminateFirst}
		pool := poolWith(settingsKey, string(lo.Must(json.Marshal(released))))
		settings := marks.Settings{
			MaxScaleDownParallelism: limit, HonorClusterAutoscalerAnnotations: honor, PodDeletionCostManagement: deletionCost, TerminateFirstDrift: terminateFirst,
		}
		g.Expect(marks.SettingsOf(pool)).To(Equal(settings))

		marks.SetSettings(pool, settings)
		var reread releasedSettings
		g.Expect(json.Unmarshal([]byte(lo.ValueOr(pool.Annotations, settingsKey, "{}")), &reread)).To(Succeed())
		g.Expect(reread).To(Equal(released))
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
