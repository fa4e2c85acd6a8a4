package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/runtime/schema"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/exit"
	"github.com/karpenter-scaledown/scaledown/internal/presence"
	"github.com/karpenter-scaledown/scaledown/internal/words"
)

// ControllerKind says what manages a provider's nodes.
type ControllerKind string

// The kinds of controller. It is unknown where the Leases cannot be read.
const (
	UnknownController   ControllerKind = "unknown"
	StockController     ControllerKind = "stock"
	CompanionController                = ControllerKind(presence.Companion)
	ExtensionController                = ControllerKind(presence.Extension)
)

// Words names the kind in a sentence.
func (k ControllerKind) Words() string {
	switch k {
	case StockController:
		return "stock Karpenter"
	case CompanionController:
		return "stock Karpenter with the companion"
	case ExtensionController:
		return "Karpenter with the extension"
	}
	return string(k)
}

// Controller is what the Leases say of one provider. A controller that has stopped keeps its kind until cleanup has
// deleted its Lease, since it may only be restarting.
type Controller struct {
	Kind ControllerKind
	// Lease is zero for stock, and where the kind is unknown.
	Lease presence.Lease
}

// Stock reports whether Karpenter is unmodified, with or without the companion beside it.
func (c Controller) Stock() bool { return c.Kind == StockController || c.Kind == CompanionController }

// Silent reports whether the controller has a Lease, but no longer renews it.
func (c Controller) Silent() bool { return c.Lease.State != "" && !c.Lease.Running() }

// Companion returns the companion's version and powers, or nil under any other kind.
func (c Controller) Companion() *marks.Companion {
	if c.Kind != CompanionController {
		return nil
	}
	companion := c.Lease.Settings.Companion
	companion.Version = c.Lease.Version
	return &companion
}

// ControllerOf returns the controller that is in charge of a NodeClass kind.
func (c Contents) ControllerOf(kind schema.GroupKind) Controller {
	if c.LeasesErr != nil {
		return Controller{Kind: UnknownController}
	}
	if lease, found := c.Leases.For(kind); found {
		return Controller{Kind: ControllerKind(lease.Controller), Lease: lease}
	}
	return Controller{Kind: StockController}
}

// Controller returns the cluster's controller. Of several providers', it returns the one with most powers.
func (s *Snapshot) Controller() Controller {
	all := lo.Map(s.Providers, func(p Provider, _ int) Controller { return p.Controller })
	if len(all) == 0 {
		all = append(all, s.ControllerOf(schema.GroupKind{}))
		for _, lease := range s.Leases.Items {
			for _, kind := range lease.NodeClasses {
				all = append(all, s.ControllerOf(schema.GroupKind(kind)))
			}
		}
	}
	powers := []ControllerKind{UnknownController, StockController, CompanionController, ExtensionController}
	return slices.MaxFunc(all, func(a, b Controller) int {
		return cmp.Compare(slices.Index(powers, a.Kind), slices.Index(powers, b.Kind))
	})
}

// LeaseComplaints says what could not be read of the Leases.
func LeaseComplaints(leases presence.Leases, err error) []string {
	var complaints []string
	if err != nil {
		complaints = append(complaints, fmt.Sprintf("Which controller runs, and with which flags, cannot be known: %s. "+
			"This answer takes it for the extension with its defaults.", causeOf(err)))
	}
	for _, err := range leases.Unreadable {
		complaints = append(complaints, fmt.Sprintf("A controller's Lease is left out: %v.", err))
	}
	return complaints
}

func causeOf(leasesErr error) error {
	if errors.Is(leasesErr, presence.ErrForbidden) {
		return presence.ErrForbidden
	}
	return exit.WithAdvice(leasesErr)
}

// Silence says since when a controller has not renewed its Lease. It gives no age, so that a watch prints it once.
func Silence(lease presence.Lease) string {
	if lease.State == presence.Stopped {
		return fmt.Sprintf("the %s has stopped, and has been silent since %s", lease.Controller, words.Time(lease.Renewed))
	}
	return fmt.Sprintf("the %s has been silent since %s", lease.Controller, words.Time(lease.Renewed))
}

// RequireLeases refuses unless the contents show for certain which controllers run. A command that deletes never guesses.
func (c Contents) RequireLeases() error {
	if c.LeasesErr != nil {
		return WithoutLeases(c.LeasesErr)
	}
	if len(c.Leases.Unreadable) > 0 {
		return exit.Refuse("cannot tell which controller runs, so nothing was changed: %v; delete that Lease, "+
			"and a controller that runs writes it anew", c.Leases.Unreadable[0])
	}
	return nil
}

// WithoutLeases is the error of a command that would change something, but could not read the Leases.
func WithoutLeases(err error) error {
	code := exit.Failed
	if errors.Is(err, presence.ErrForbidden) {
		code = exit.Refused
	}
	return exit.With(code, "cannot tell which controller runs, so nothing was changed: %v", causeOf(err))
}

// AbsentError says that the extension does not run a pool.
type AbsentError struct {
	Pool string
	// Lease is the extension's, and zero where it has none.
	Lease presence.Lease
}

func (e AbsentError) Error() string {
	if e.Lease.State == "" {
		return fmt.Sprintf("the extension has no Lease for NodePool %s", e.Pool)
	}
	return fmt.Sprintf("for NodePool %s, %s", e.Pool, Silence(e.Lease))
}

// Absence goes by the Leases as they were read, which is enough for a forecast. It is nil where the extension ran the
// pool, and where that cannot be known.
func (c Contents) Absence(pool *v1.NodePool) error {
	if lease, _ := c.Leases.Of(presence.Extension, KindOf(pool)); c.LeasesErr == nil && !lease.Running() {
		return AbsentError{Pool: pool.Name, Lease: lease}
	}
	return nil
}

// AwaitExtension returns nil once it has seen the pool's extension renew its Lease, and an AbsentError if it does not.
// A fresh Lease is not enough, since the extension may have been swapped for stock seconds ago.
func (c Client) AwaitExtension(ctx context.Context, pool *v1.NodePool, timeout time.Duration) error {
	lease, renewed, err := c.Leases.Confirm(ctx, KindOf(pool), timeout)
	switch {
	case err != nil:
		return WithoutLeases(err)
	case !renewed:
		return AbsentError{Pool: pool.Name, Lease: lease}
	}
	return nil
}

// IsAbsent reports whether the error is an AbsentError.
func IsAbsent(err error) bool {
	_, absent := errors.AsType[AbsentError](err)
	return absent
}

// KindOf returns the kind of the pool's NodeClass, which tells its provider.
func KindOf(pool *v1.NodePool) schema.GroupKind {
	return pool.Spec.Template.Spec.NodeClassRef.GroupKind()
}
