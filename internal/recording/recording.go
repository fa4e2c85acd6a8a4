// Package recording gives the extension's events a way to the API server of their own.
//
// client-go allows each object 25 events and then one every five minutes, whatever they say. Core repeats its events on
// a waiting node every two minutes, so through its recorder most of ours would be dropped after the first hour.
package recording

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	recordutil "k8s.io/client-go/tools/record/util"
	"k8s.io/client-go/tools/reference"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/words"
)

// Recorder publishes events as core's does, from a queue that a crash loses, or else delivers them at once.
type Recorder interface {
	events.Recorder
	// Deliver returns once the API server has stored the event.
	Deliver(context.Context, events.Event) error
}

type recorder struct {
	events.Recorder
	kube   typedcorev1.EventsGetter
	scheme *runtime.Scheme
	source corev1.EventSource
}

// NewRecorder returns a recorder that works until the context ends. The component is its events' source.
func NewRecorder(ctx context.Context, m manager.Manager, component string) (Recorder, error) {
	source := corev1.EventSource{Component: component}
	kube, err := typedcorev1.NewForConfigAndClient(m.GetConfig(), m.GetHTTPClient())
	if err != nil {
		return nil, fmt.Errorf("making the client for events, %w", err)
	}
	broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{
		// Only repeats of one message share an allowance, so that a new deadline always gets through.
		SpamKeyFunc: func(e *corev1.Event) string { return string(e.InvolvedObject.UID) + e.Reason + e.Message },
	}))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: kube.Events(metav1.NamespaceAll)})
	return recorder{Recorder: events.NewRecorder(broadcaster.NewRecorder(m.GetScheme(), source)), kube: kube, scheme: m.GetScheme(), source: source}, nil
}

// Publish spells out control characters, as Deliver does, since a message may quote a stored record or a foreign error.
func (r recorder) Publish(published ...events.Event) {
	for _, e := range published {
		e.Message = words.Printable(e.Message)
		r.Recorder.Publish(e)
	}
}

func (r recorder) Deliver(ctx context.Context, e events.Event) error {
	object, err := reference.GetReference(r.scheme, e.InvolvedObject)
	if err != nil {
		return err
	}
	now := metav1.Now()
	_, err = r.kube.Events(cmp.Or(object.Namespace, metav1.NamespaceDefault)).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: recordutil.GenerateEventName(object.Name, now.UnixNano())},
		InvolvedObject: *object, Type: e.Type, Reason: e.Reason, Message: words.Printable(e.Message),
		Source: r.source, ReportingController: r.source.Component, Count: 1, FirstTimestamp: now, LastTimestamp: now,
	}, metav1.CreateOptions{})
	return err
}
