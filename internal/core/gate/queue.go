package gate

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"

	"github.com/karpenter-scaledown/scaledown/internal/core/commands"
	"github.com/karpenter-scaledown/scaledown/internal/core/view"
)

// Queue is core's queue, which follows a command only for as long as its first NodeClaim exists. If that one is
// interrupted or expires while the replacements boot, the others would stay tainted, and hold the cap, until a restart.
type Queue struct{ *coredisruption.Queue }

// Register lets the queue go on finding that NodeClaim.
func (q Queue) Register(ctx context.Context, m manager.Manager) error {
	return q.Queue.Register(ctx, view.WithClient(m, recalling{Client: m.GetClient(), queue: q.Queue}))
}

type recalling struct {
	client.Client
	queue *coredisruption.Queue
}

func (r recalling) Get(ctx context.Context, key client.ObjectKey, object client.Object, opts ...client.GetOption) error {
	err := r.Client.Get(ctx, key, object, opts...)
	if claim, ok := object.(*v1.NodeClaim); ok && apierrors.IsNotFound(err) {
		for _, command := range commands.In(r.queue) {
			if len(command.Candidates) > 1 && command.Candidates[0].NodeClaim.Name == key.Name {
				command.Candidates[0].NodeClaim.DeepCopyInto(claim)
				return nil
			}
		}
	}
	return err
}
