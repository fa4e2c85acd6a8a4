// Package watch follows the objects of a local cluster, for observers that must miss no change between two polls.
package watch

import (
	"context"
	"fmt"

	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Handler is told of an object as it is now, or as it last was if it is gone. It must not change the object.
type Handler func(object client.Object, gone bool)

// Start reports every object of the kinds, and then each change until the context ends. It returns once it has listed
// them, with a reader of what it has seen.
func Start(ctx context.Context, config *rest.Config, handle Handler, kinds ...client.Object) (client.Reader, error) {
	informers, err := cache.New(config, cache.Options{})
	if err != nil {
		return nil, err
	}
	for _, kind := range kinds {
		informer, err := informers.GetInformer(ctx, kind)
		if err != nil {
			return nil, err
		}
		if _, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { handle.tell(object, false) },
			UpdateFunc: func(_, object any) { handle.tell(object, false) },
			DeleteFunc: func(object any) { handle.tell(object, true) },
		}); err != nil {
			return nil, err
		}
	}
	// Start fails only when it is called twice.
	go func() { _ = informers.Start(ctx) }()
	if !informers.WaitForCacheSync(ctx) {
		return nil, fmt.Errorf("waiting for the first list, %w", context.Cause(ctx))
	}
	return informers, nil
}

func (handle Handler) tell(delivered any, gone bool) {
	if tombstone, ok := delivered.(toolscache.DeletedFinalStateUnknown); ok {
		delivered = tombstone.Obj
	}
	if object, ok := delivered.(client.Object); ok {
		handle(object, gone)
	}
}
