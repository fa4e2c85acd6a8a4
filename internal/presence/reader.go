package presence

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
)

// confirmInterval is the time between two looks for a renewal.
const confirmInterval = 250 * time.Millisecond

// ErrForbidden is wrapped by the error of a Reader that lacks the one right that it needs.
var ErrForbidden = errors.New("the right to list leases.coordination.k8s.io in namespace " + Namespace + " is missing")

// Reader reads the Leases from the API server. It judges them by that server's clock, because a laptop's may be wrong.
type Reader struct {
	leases coordinationv1client.LeaseInterface
}

// NewReader returns a Reader. It makes no request.
func NewReader(config *rest.Config) (*Reader, error) {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return dateReader{next: next} })
	client, err := coordinationv1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &Reader{leases: client.Leases(Namespace)}, nil
}

// List returns the Leases as they are now. That is good enough for showing and predicting; a command that deletes
// calls Confirm.
func (r *Reader) List(ctx context.Context) (Leases, error) {
	now := time.Now()
	stored, err := r.leases.List(context.WithValue(ctx, dateKey{}, &now), metav1.ListOptions{LabelSelector: LabelKey})
	if apierrors.IsForbidden(err) {
		return Leases{}, fmt.Errorf("cannot tell which controller runs: %w (%w)", ErrForbidden, err)
	} else if err != nil {
		return Leases{}, fmt.Errorf("listing leases in namespace %s, %w", Namespace, err)
	}
	var leases Leases
	for i := range stored.Items {
		if lease, err := Parse(&stored.Items[i], now); err != nil {
			leases.Unreadable = append(leases.Unreadable, err)
		} else {
			leases.Items = append(leases.Items, lease)
		}
	}
	return leases, nil
}

// Confirm waits for the extension of a NodeClass kind to renew its Lease, and so to show that it is alive now. A Lease
// that is merely Running may be that of an extension that died seconds ago, and has been swapped for stock.
//
// A live extension is confirmed within Interval, whatever any clock says. Where there is no Lease, or it was ended long
// ago, the answer is no at once. Otherwise Confirm waits up to the timeout, which lets a new leader take over,
// and for a Running Lease at least for two renewals.
// The Lease that it returns is the last that it read, and the zero Lease where there is none.
func (r *Reader) Confirm(ctx context.Context, kind schema.GroupKind, timeout time.Duration) (Lease, bool, error) {
	return r.ConfirmAny(ctx, timeout, func(a Announcement) bool { return a.Controller == Extension && a.Serves(kind) })
}

// ConfirmAny is Confirm for the first renewal by any of the controllers that are wanted.
func (r *Reader) ConfirmAny(ctx context.Context, timeout time.Duration, wanted func(Announcement) bool) (Lease, bool, error) {
	var latest Lease
	var confirmed bool
	var first map[string]time.Time
	start := time.Now()
	// The timeout is not a context's deadline, which could cut short the look that finds the renewal.
	err := wait.PollUntilContextCancel(ctx, confirmInterval, true, func(ctx context.Context) (bool, error) {
		all, err := r.List(ctx)
		if err != nil {
			return false, err
		}
		leases := slices.DeleteFunc(all.Items, func(lease Lease) bool { return !wanted(lease.Announcement) })
		if first == nil {
			first = map[string]time.Time{}
			for _, lease := range leases {
				first[lease.Name()] = lease.Renewed
			}
		}
		var patience time.Duration
		for _, lease := range leases {
			if lease.State != Stopped && !lease.Renewed.Equal(first[lease.Name()]) {
				latest, confirmed = lease, true
				latest.State = Running
				return true, nil
			}
			patience = max(patience, lease.patience(timeout))
		}
		latest, _ = best(leases)
		return time.Since(start) >= patience, nil
	})
	return latest, confirmed, err
}

// patience is how long it is worth waiting for the Lease's next renewal.
func (l Lease) patience(timeout time.Duration) time.Duration {
	switch {
	// A timeout that ends between two renewals would pass a live controller off as dead.
	case l.State == Running:
		return max(timeout, 2*Interval)
	// A standby takes over from a leader that crashed only after leader election's own Lease has run out.
	case l.State != Stopped && l.Age.Abs() < 2*Duration, l.Age.Abs() < Duration:
		return timeout
	// The controller's own clock may be what is wrong.
	case l.State == Silent:
		return min(timeout, 2*Interval)
	}
	return 0
}

// dateKey finds, in a request's context, the *time.Time that takes the API server's time.
type dateKey struct{}

// dateReader takes that time from the Date header, and leaves the local time where there is none.
type dateReader struct{ next http.RoundTripper }

func (d dateReader) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := d.next.RoundTrip(request)
	if now, wanted := request.Context().Value(dateKey{}).(*time.Time); wanted && err == nil {
		if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
			*now = date
		}
	}
	return response, err
}
