// Package recording gives the extension's events a way to the API server of their own.
//
// client-go allows each object 25 events and then one every five minutes, whatever they say. Core repeats its events on
// a waiting node every two minutes, so through its recorder most of ours would be dropped after the first hour.
package recording

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/karpenter/pkg/events"
	"sigs.k8s.io/karpenter/pkg/operator"
)

// NewRecorder returns a recorder that works until the context ends. Its events have the same source as core's.
func NewRecorder(ctx context.Context, m manager.Manager) (events.Recorder, error) {
	kube, err := typedcorev1.NewForConfigAndClient(m.GetConfig(), m.GetHTTPClient())
	if err != nil {
		return nil, fmt.Errorf("making the client for events, %w", err)
	}
	broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{
		// Only repeats of one message share an allowance, so that a new deadline always gets through.
		SpamKeyFunc: func(e *corev1.Event) string { return string(e.InvolvedObject.UID) + e.Reason + e.Message },
	}))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: kube.Events(metav1.NamespaceAll)})
	return events.NewRecorder(broadcaster.NewRecorder(m.GetScheme(), corev1.EventSource{Component: operator.AppName})), nil
}
