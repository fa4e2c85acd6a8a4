// Package probe asks whether a controller is running, with an annotation that it takes off a NodePool at once.
package probe

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/locked"
)

const (
	probeInterval = 250 * time.Millisecond
	// withdrawTimeout bounds the tidying after Ctrl-C.
	withdrawTimeout = 10 * time.Second
)

// Target is a controller that answers a probe.
type Target struct{ name, key string }

// Each has a key of its own, so that neither can pass for the other.
var (
	Extension = Target{name: "the extension", key: marks.ProbeAnnotationKey}
	Companion = Target{name: "the companion", key: marks.CompanionProbeAnnotationKey}
	// Rewriter is anything that takes all annotations off a NodePool, and so seems to answer for the others too.
	Rewriter = Target{name: "a tool that rewrites NodePools", key: marks.ControlProbeAnnotationKey}
)

func (t Target) String() string { return t.name }

// Client reads from the API server, never from a cache.
type Client interface {
	Get(ctx context.Context, key client.ObjectKey, object client.Object, opts ...client.GetOption) error
	Patch(ctx context.Context, object client.Object, patch client.Patch, opts ...client.PatchOption) error
}

type probe struct {
	Target
	Client
	nodePools func(context.Context) ([]*v1.NodePool, error)
	token     string
	// asked has the pools that carried this probe's token when they were last seen.
	asked map[types.UID]bool
}

// Cluster is where a probe is made.
type Cluster struct {
	Client    Client
	NodePools func(context.Context) ([]*v1.NodePool, error)
}

// Answers reports whether the target takes the probe off any of the pools in time. It leaves none behind.
func (c Cluster) Answers(ctx context.Context, target Target, pools []*v1.NodePool, timeout time.Duration) (answered bool, err error) {
	p := probe{Target: target, Client: c.Client, nodePools: c.NodePools, token: rand.Text(), asked: map[types.UID]bool{}}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), withdrawTimeout)
		defer cancel()
		if failed := p.withdraw(ctx, pools); err == nil {
			err = failed
		}
	}()
	for _, pool := range pools {
		if err := p.ask(ctx, pool); err != nil {
			return false, err
		}
	}
	end := time.Now().Add(timeout)
	// Not a context's deadline, which could cut short the look that finds the answer.
	err = wait.PollUntilContextCancel(ctx, probeInterval, false, func(ctx context.Context) (_ bool, err error) {
		answered, err = p.look(ctx)
		return answered || time.Now().After(end), err
	})
	return answered, err
}

func (p probe) ask(ctx context.Context, pool *v1.NodePool) error {
	stored := &v1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: pool.Name}}
	err := p.Patch(ctx, stored, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, p.key, p.token)))
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("asking through nodepool %s whether %s is running, %w", pool.Name, p.Target, err)
	}
	// An admission webhook that drops the annotation must not pass for the target.
	if stored.Annotations[p.key] != p.token {
		return fmt.Errorf("cannot ask whether %s is running: nodepool %s does not keep the annotation %s", p.Target, pool.Name, p.key)
	}
	p.asked[stored.UID] = true
	return nil
}

func (p probe) look(ctx context.Context) (answered bool, err error) {
	pools, err := p.nodePools(ctx)
	if err != nil {
		return false, err
	}
	for _, pool := range pools {
		ours, probed := p.asked[pool.UID]
		switch token, present := pool.Annotations[p.key]; {
		case !probed:
		case present:
			p.asked[pool.UID] = token == p.token
		case ours:
			return true, nil
		default:
			// Another operator's probe had replaced ours, and may only have given up.
			if err := p.ask(ctx, pool); err != nil {
				return false, err
			}
		}
	}
	return false, nil
}

// withdraw looks at every pool, because a write that was interrupted may still have landed.
func (p probe) withdraw(ctx context.Context, pools []*v1.NodePool) error {
	var errs []error
	for _, pool := range pools {
		if err := locked.Retry(func() error {
			stored := &v1.NodePool{}
			if err := p.Get(ctx, client.ObjectKeyFromObject(pool), stored); err != nil || stored.Annotations[p.key] != p.token {
				return err
			}
			patch := locked.Patch(stored)
			delete(stored.Annotations, p.key)
			return p.Patch(ctx, stored, patch)
		}); client.IgnoreNotFound(err) != nil {
			errs = append(errs, fmt.Errorf("taking %s off nodepool %s, %w", p.key, pool.Name, err))
		}
	}
	return errors.Join(errs...)
}
