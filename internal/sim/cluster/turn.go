package cluster

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"time"

	"github.com/gofrs/flock"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/karpenter-scaledown/scaledown/internal/sim/tools"
)

// inTurn lets only as many control planes start at once as there are cores. With more, their components time out on
// each other and start over, and all take longer than one after another.
func inTurn(ctx context.Context, start func(context.Context) error) error {
	dir, err := tools.CacheDir()
	if err != nil {
		return err
	}
	var turn *flock.Flock
	if err := wait.PollUntilContextCancel(ctx, 250*time.Millisecond, true, func(context.Context) (bool, error) {
		for slot := range runtime.NumCPU() {
			turn = flock.New(filepath.Join(dir, fmt.Sprintf("starting-%d.lock", slot)))
			if locked, err := turn.TryLock(); locked || err != nil {
				return locked, err
			}
		}
		return false, nil
	}); err != nil {
		return fmt.Errorf("waiting for other clusters to start: %w", err)
	}
	defer func() { _ = turn.Unlock() }()
	return start(ctx)
}
