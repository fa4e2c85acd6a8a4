package view

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Recorder returns a recorder for core that rewords events which blame a do-not-disrupt that only the view has added.
func (c *Client) Recorder(ctx context.Context, inner events.Recorder) events.Recorder {
	return recorder(func(all ...events.Event) {
		for _, e := range all {
			if strings.Contains(e.Message, "do-not-disrupt") {
				e.Message = c.reword(ctx, e)
			}
			inner.Publish(e)
		}
	})
}

type recorder func(...events.Event)

func (r recorder) Publish(all ...events.Event) { r(all...) }

func (c *Client) reword(ctx context.Context, e events.Event) string {
	switch e.Reason {
	case events.DisruptionBlocked:
		if match := core.BlamedPod.FindStringSubmatch(e.Message); match != nil {
			key := client.ObjectKey{Namespace: match[1], Name: match[2]}
			if cause := c.causeOnPod(ctx, key); cause != "" {
				return fmt.Sprintf("Pod is protected by %s (Pod=%s)", cause, key)
			}
		} else if c.disabledByAutoscaler(ctx, e) {
			return strings.ReplaceAll(e.Message, v1.DoNotDisruptAnnotationKey, apis.AutoscalerScaleDownDisabledAnnotationKey)
		}
	case events.Disrupted:
		if pod, ok := e.InvolvedObject.(*corev1.Pod); ok {
			if cause := c.causeOnPod(ctx, client.ObjectKeyFromObject(pod)); cause != "" {
				return strings.ReplaceAll(e.Message, "the do-not-disrupt annotation", cause)
			}
		}
	}
	return e.Message
}

// causeOnPod names what the view translated, or returns "" where core's words can stand.
func (c *Client) causeOnPod(ctx context.Context, key client.ObjectKey) string {
	pod := &corev1.Pod{}
	if err := c.Client.Get(ctx, key, pod, client.UnsafeDisableDeepCopy); err != nil {
		return "an annotation"
	}
	if pod.Annotations[v1.DoNotDisruptAnnotationKey] == "true" {
		return ""
	}
	asks := c.keys.Pod(pod)
	if name := cmp.Or(asks.DoNotDisruptKey, asks.OnCompletionKey); name != "" {
		return fmt.Sprintf("its %q annotation", name)
	}
	if completing, _ := c.completing(ctx, pod, asks, hosts{}); completing {
		return fmt.Sprintf("its NodePool's %q annotation", apis.JobsRunToCompletionAnnotationKey)
	}
	return ""
}

func (c *Client) disabledByAutoscaler(ctx context.Context, e events.Event) bool {
	var name string
	switch object := e.InvolvedObject.(type) {
	case *corev1.Node:
		name = object.Name
	case *v1.NodeClaim:
		name = object.Status.NodeName
	}
	node := &corev1.Node{}
	return c.keys.HonorAutoscaler && c.Client.Get(ctx, client.ObjectKey{Name: name}, node, client.UnsafeDisableDeepCopy) == nil &&
		node.Annotations[v1.DoNotDisruptAnnotationKey] != "true"
}
