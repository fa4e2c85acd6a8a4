package marks_test

import (
	"maps"
	"testing"
	"unicode/utf8"

	. "github.com/onsi/gomega"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
)

// Whatever a user has given do-not-disrupt comes back when the companion lets go.
func FuzzHold(f *testing.F) {
	for _, seed := range []string{"true", "false", "30m", "876000h", "", `"\`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		if !utf8.ValidString(value) {
			t.Skip("the API server stores only UTF-8")
		}
		g := NewWithT(t)
		object := poolWith(v1.DoNotDisruptAnnotationKey, value)
		written := maps.Clone(object.Annotations)
		g.Expect(marks.Hold(object)).To(Equal(value != "true"))
		g.Expect(marks.Held(object)).To(Equal(value != "true"))
		g.Expect(object.Annotations).To(HaveKeyWithValue(v1.DoNotDisruptAnnotationKey, "true"))
		marks.Release(object)
		g.Expect(object.Annotations).To(Equal(written))

		// The same holds through both values of a stamp, and a "true" over the timed one is the user's.
		marks.Hold(object)
		marks.HoldTimed(object)
		g.Expect(marks.HoldTimed(object)).To(BeFalse())
		overwritten := object.DeepCopy()
		marks.Hold(object)
		g.Expect(object.Annotations).To(HaveKeyWithValue(v1.DoNotDisruptAnnotationKey, "true"))
		marks.Release(object)
		g.Expect(object.Annotations).To(Equal(written))
		overwritten.Annotations[v1.DoNotDisruptAnnotationKey] = "true"
		g.Expect(marks.HoldTimed(overwritten)).To(BeFalse())
		marks.Release(overwritten)
		g.Expect(overwritten.Annotations).To(Equal(poolWith(v1.DoNotDisruptAnnotationKey, "true").Annotations))

		// Any record marks a hold, also one that cannot be read.
		object = poolWith("karpenter.sh/companion-hold", value)
		object.Annotations[v1.DoNotDisruptAnnotationKey] = "true"
		g.Expect(marks.Release(object)).To(BeTrue())
		g.Expect(marks.HasHoldRecord(object)).To(BeFalse())
	})
}
