package presence

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
)

const (
	// writeTimeout keeps a write that hangs from holding up the next, or a shutdown.
	writeTimeout = 5 * time.Second
	// complaintInterval is the time between two log lines about a Lease that cannot be written.
	complaintInterval = time.Minute
)

// Renewer keeps a controller's Lease. It needs the rights to create and to patch that one Lease.
type Renewer struct {
	announcement       Announcement
	forbiddenWorkloads func() string
}

// NewRenewer returns a Renewer.
func NewRenewer(announcement Announcement) *Renewer { return &Renewer{announcement: announcement} }

// WithForbiddenWorkloads has each renewal ask the function for that field of the Announcement.
func (r *Renewer) WithForbiddenWorkloads(current func() string) *Renewer {
	return &Renewer{announcement: r.announcement, forbiddenWorkloads: current}
}

func (r *Renewer) current() Announcement {
	announcement := r.announcement
	if r.forbiddenWorkloads != nil {
		announcement.ForbiddenWorkloads = r.forbiddenWorkloads()
	}
	return announcement
}

// Register implements operatorpkg's controller.Controller. The manager runs the Renewer only on the leader, and only
// once its caches are filled, so a standby or a controller that cannot start does not count as running.
func (r *Renewer) Register(_ context.Context, m manager.Manager) error {
	return m.Add(manager.RunnableFunc(func(ctx context.Context) error {
		return r.Run(log.IntoContext(ctx, m.GetLogger()), m.GetConfig())
	}))
}

// Run renews the Lease until the context ends, and then marks it as ended. A write that fails is logged and stops
// nothing. It has a client of its own, so that a burst of other writes cannot delay a renewal.
func (r *Renewer) Run(ctx context.Context, config *rest.Config) error {
	client, err := coordinationv1client.NewForConfig(config)
	if err != nil {
		return err
	}
	leases, name := client.Leases(Namespace), r.announcement.Name()
	logger := log.FromContext(ctx).WithValues("Lease", Namespace+"/"+name)
	host, _ := os.Hostname()
	holder := host + "_" + rand.Text()

	var complained time.Time
	wait.NonSlidingUntilWithContext(ctx, func(ctx context.Context) {
		// A renewal that a shutdown cancelled could still land after the write that ends the Lease.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
		defer cancel()
		_, err := leases.Apply(ctx, r.current().Renewal(holder, time.Now()), metav1.ApplyOptions{FieldManager: marks.FieldOwner, Force: true})
		switch {
		case err != nil && time.Since(complained) >= complaintInterval:
			complained = time.Now()
			logger.Error(err, "failed renewing the lease, so kubectl scaledown cannot tell that this controller runs; "+
				"it needs the rights to create and patch that lease")
		case err == nil && !complained.IsZero():
			complained = time.Time{}
			logger.Info("renewed the lease again")
		}
	}, Interval)

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	// The test leaves the Lease alone if the next leader has it already.
	end := fmt.Appendf(nil, `[{"op":"test","path":"/spec/holderIdentity","value":%q},{"op":"remove","path":"/spec/holderIdentity"}]`, holder)
	if _, err := leases.Patch(ctx, name, types.JSONPatchType, end, metav1.PatchOptions{FieldManager: marks.FieldOwner}); err != nil {
		logger.Info("left the lease to run out", "reason", err.Error())
	}
	return nil
}
