package inventory

import (
	"cmp"
	"slices"
	"time"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// Pauses are a cluster's DisruptionPauses.
type Pauses struct {
	Items []*v1alpha1.DisruptionPause
	// Unread says why they cannot be listed, which has been so since UnreadSince.
	Unread      string
	UnreadSince time.Time
}

// Pause is a pause that stands.
type Pause struct {
	// Object is nil where the pauses cannot be read, and Unread then says why.
	Object *v1alpha1.DisruptionPause
	Unread string
	// Until is zero for a pause that has no end.
	Since, Until time.Time
}

// PauseOf reads one. A length that makes no sense counts as Never.
func PauseOf(object *v1alpha1.DisruptionPause) Pause {
	p := Pause{Object: object, Since: object.CreationTimestamp.Time}
	if length, _ := keys.PauseLength(object.Spec.For); length > 0 {
		p.Until = p.Since.Add(length)
	}
	return p
}

// Standing returns those that have not run out, the oldest first.
func (p Pauses) Standing(now time.Time) []Pause {
	standing := lo.FilterMap(p.Items, func(object *v1alpha1.DisruptionPause, _ int) (Pause, bool) {
		pause := PauseOf(object)
		return pause, !Passed(pause.Until, now)
	})
	slices.SortFunc(standing, func(a, b Pause) int {
		return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Object.Name, b.Object.Name))
	})
	return standing
}

// On returns the pause that keeps a pool longest, with the start of the first that stands. It is nil where none does.
func (p Pauses) On(pool string, now time.Time) *Pause {
	if p.Unread != "" {
		return &Pause{Unread: p.Unread, Since: p.UnreadSince}
	}
	standing := lo.Filter(p.Standing(now), func(pause Pause, _ int) bool { return pause.Covers(pool) })
	if len(standing) == 0 {
		return nil
	}
	longest := lo.MaxBy(standing, func(a, b Pause) bool { return !b.Until.IsZero() && !Passed(a.Until, b.Until) })
	longest.Since = standing[0].Since
	return &longest
}

// Covers reports whether the pause is meant for that pool.
func (p Pause) Covers(pool string) bool {
	return p.Object == nil || p.Object.Spec.NodePool == "" || p.Object.Spec.NodePool == pool
}

// By is who has paused, as far as the object tells.
func (p Pause) By() string {
	writer, _ := lo.Find(p.Object.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Subresource == "" })
	return cmp.Or(p.Object.Spec.By, writer.Manager)
}

// SeenBy reports whether the controller with that Lease has said that the pause, as it is now, has taken hold.
func (p Pause) SeenBy(lease string) bool {
	return slices.Contains(p.Object.Status.SeenBy, v1alpha1.Sighting{Controller: lease, ObservedGeneration: p.Object.Generation})
}
