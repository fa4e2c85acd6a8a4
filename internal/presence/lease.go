// Package presence says which controller runs in a cluster. The extension and the companion each renew a Lease that
// gives their version, settings and NodeClass kinds, and nothing else counts as a sign that one runs.
package presence

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	coordinationv1ac "k8s.io/client-go/applyconfigurations/coordination/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/version"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

const (
	// Namespace holds the Leases, wherever the controllers run. Were any namespace good enough, every tenant could
	// pass for the extension, and every reader would need to list the Leases of the whole cluster.
	Namespace = metav1.NamespaceSystem
	// LabelKey marks our Leases. Its value is a Controller.
	LabelKey = v1alpha1.Group + "/controller"
	// AnnotationKey holds the rest of an Announcement as JSON.
	AnnotationKey = v1alpha1.Group + "/announcement"

	// Interval is the time between two renewals, the same as in leader election.
	Interval = 2 * time.Second
	// Duration is how long a renewal counts.
	Duration = 15 * time.Second
)

// Controller is one of the two programs that renew a Lease.
type Controller string

// The controllers.
const (
	Extension Controller = "extension"
	Companion Controller = "companion"
)

// Announcement is what a controller says about itself.
type Announcement struct {
	Controller Controller     `json:"-"`
	Version    string         `json:"version"`
	Settings   marks.Settings `json:"settings"`
	// NodeClasses are the kinds that the extension's provider manages. The companion has none, and serves every kind
	// that no extension does.
	NodeClasses []metav1.GroupKind `json:"nodeClasses,omitempty"`
	// ForbiddenWorkloads names a resource, such as "replicasets.apps", that the extension may not read, and without which
	// it refuses all surges. The plugin has rights of its own, and would otherwise predict those surges.
	ForbiddenWorkloads string `json:"forbiddenWorkloads,omitempty"`
}

// OfExtension is the Announcement of this program as the extension of a provider.
func OfExtension(settings marks.Settings, nodeClasses sets.Set[schema.GroupKind]) Announcement {
	a := Announcement{Controller: Extension, Version: version.String(), Settings: settings}
	for kind := range nodeClasses {
		a.NodeClasses = append(a.NodeClasses, metav1.GroupKind(kind))
	}
	slices.SortFunc(a.NodeClasses, func(x, y metav1.GroupKind) int { return strings.Compare(x.String(), y.String()) })
	return a
}

// OfCompanion is the Announcement of this program as the companion.
func OfCompanion(settings marks.Settings) Announcement {
	return Announcement{Controller: Companion, Version: version.String(), Settings: settings}
}

// Name is that of the controller's Lease. Each provider's extension has its own, and a chart can tell the name in
// advance, so that it need not grant the right to write any other Lease.
func (a Announcement) Name() string {
	if a.Controller == Companion {
		return "karpenter-scaledown-companion"
	}
	groups := lo.Map(a.NodeClasses, func(kind metav1.GroupKind, _ int) string { return kind.Group })
	return "karpenter-scaledown." + lo.Min(groups)
}

// Serves reports whether the controller would look after the pools of a NodeClass kind.
func (a Announcement) Serves(kind schema.GroupKind) bool {
	return a.Controller == Companion || slices.Contains(a.NodeClasses, metav1.GroupKind(kind))
}

// Renewal is the Lease as a holder applies it at the given time.
func (a Announcement) Renewal(holder string, now time.Time) *coordinationv1ac.LeaseApplyConfiguration {
	return coordinationv1ac.Lease(a.Name(), Namespace).
		WithLabels(map[string]string{LabelKey: string(a.Controller)}).
		WithAnnotations(map[string]string{AnnotationKey: string(lo.Must(json.Marshal(a)))}).
		WithSpec(coordinationv1ac.LeaseSpec().
			WithHolderIdentity(holder).
			WithLeaseDurationSeconds(int32(Duration.Seconds())).
			WithRenewTime(metav1.NewMicroTime(now)))
}

// State says whether a Lease's controller runs.
type State string

// The states of a Lease.
const (
	// Running means that the last renewal still counts. The controller may have died since; see Reader.Confirm.
	Running State = "Running"
	// Stopped means that the controller has shut down, and said so.
	Stopped State = "Stopped"
	// Silent means that the renewals have ceased without a word.
	Silent State = "Silent"
)

// Lease is a controller's Lease as it was read.
type Lease struct {
	Announcement
	State State
	// Renewed is when the controller was last heard from. It has been silent since then, unless it is Running.
	Renewed time.Time
	// Age is how long ago that was by the API server's clock.
	Age time.Duration
}

// Running reports whether the last renewal still counts. It is false for the zero Lease.
func (l Lease) Running() bool { return l.State == Running }

// Parse reads a stored Lease, and judges it at the given time.
func Parse(stored *coordinationv1.Lease, now time.Time) (Lease, error) {
	var lease Lease
	value := stored.Annotations[AnnotationKey]
	if err := json.Unmarshal([]byte(value), &lease.Announcement); err != nil {
		return Lease{}, fmt.Errorf("reading %s %.64q on lease %s/%s, %w", AnnotationKey, value, stored.Namespace, stored.Name, err)
	}
	lease.Controller = Controller(stored.Labels[LabelKey])
	if lease.Controller != Extension && lease.Controller != Companion {
		return Lease{}, fmt.Errorf("lease %s/%s names the unknown controller %q", stored.Namespace, stored.Name, lease.Controller)
	}
	if stored.Spec.RenewTime == nil {
		return Lease{}, fmt.Errorf("lease %s/%s has no renewTime", stored.Namespace, stored.Name)
	}
	lease.Renewed = stored.Spec.RenewTime.Time
	lease.Age = now.Sub(lease.Renewed)
	switch duration := time.Duration(lo.FromPtr(stored.Spec.LeaseDurationSeconds)) * time.Second; {
	case lo.FromPtr(stored.Spec.HolderIdentity) == "":
		lease.State = Stopped
	// A renewal from the far future must not keep a dead controller alive until then.
	case lease.Age.Abs() >= duration:
		lease.State = Silent
	default:
		lease.State = Running
	}
	return lease, nil
}

// Leases are those of a cluster at one moment.
type Leases struct {
	Items []Lease
	// Unreadable has an error for each Lease that carries our label but makes no sense. Such a Lease counts as absent.
	Unreadable []error
}

// Of returns one controller's Lease for a NodeClass kind, in whatever state. Of several it returns the one that runs,
// or else the latest.
func (l Leases) Of(controller Controller, kind schema.GroupKind) (Lease, bool) {
	return best(lo.Filter(l.Items, func(lease Lease, _ int) bool { return lease.Controller == controller && lease.Serves(kind) }))
}

// For returns the Lease of the controller that is in charge of a NodeClass kind: the extension if it runs, or else
// the companion. Where neither runs it returns the one that was heard from last, and false if there never was one.
func (l Leases) For(kind schema.GroupKind) (Lease, bool) {
	if lease, _ := l.Of(Extension, kind); lease.Running() {
		return lease, true
	}
	return best(lo.Filter(l.Items, func(lease Lease, _ int) bool { return lease.Serves(kind) }))
}

func best(leases []Lease) (Lease, bool) {
	if lease, ok := lo.Find(leases, Lease.Running); ok {
		return lease, true
	}
	return lo.LatestBy(leases, func(lease Lease) time.Time { return lease.Renewed }), len(leases) > 0
}
