package main

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationinformers "k8s.io/client-go/informers/coordination/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/karpenter-scaledown/scaledown/internal/presence"
	"github.com/karpenter-scaledown/scaledown/internal/sim/usage"
)

// answerTime lets the answer to a renewal reach its program, which counts the write only then.
const answerTime = 100 * time.Millisecond

// A meter reads what one program has used, without the renewals of its Lease. A program's metrics do not say what it
// has written to, so the renewals are counted by a watch.
type meter struct {
	// url changes with each start of the program.
	url      func() string
	renewals atomic.Int64
}

// startMeter counts renewals until the context ends. Stock makes none.
func startMeter(ctx context.Context, config *rest.Config, program presence.Controller, url func() string) (*meter, error) {
	kube, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	informer := coordinationinformers.NewFilteredLeaseInformer(kube, presence.Namespace, 0, nil, func(options *metav1.ListOptions) {
		options.LabelSelector = presence.LabelKey + "=" + string(program)
	})
	m := &meter{url: url}
	if _, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { m.renewals.Add(1) },
		UpdateFunc: func(_, _ any) { m.renewals.Add(1) },
	}); err != nil {
		return nil, err
	}
	go informer.RunWithContext(ctx)
	if !toolscache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		return nil, fmt.Errorf("watching the Lease of the %s, %w", program, ctx.Err())
	}
	return m, nil
}

// read scrapes just after a renewal, so that the two counts are of one moment. Renewals from before a restart of the
// program are subtracted too, so only the difference between two readings is meaningful then.
func (m *meter) read(ctx context.Context) (usage.Usage, error) {
	last := m.renewals.Load()
	for start := time.Now(); last > 0 && time.Since(start) < 2*presence.Interval; {
		renewed := m.renewals.Load() > last
		if err := pause(ctx, answerTime); err != nil {
			return usage.Usage{}, err
		}
		if renewed {
			break
		}
	}
	renewals := m.renewals.Load()
	used, err := usage.Read(ctx, m.url())
	used.APIWrites -= int(renewals)
	return used, err
}

// renewalsIn is for a comparison, whose clusters have no meter. It is off by at most one.
func renewalsIn(seconds float64) float64 { return math.Floor(seconds / presence.Interval.Seconds()) }
