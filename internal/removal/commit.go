package removal

import "k8s.io/apimachinery/pkg/types"

// Steps are what a commit does.
type Steps struct {
	// Check may put off or refuse a removal that can still be recalled.
	Check func() error
	// Record puts a group on record.
	Record func(pool string, claims []types.UID) error
	// Remove deletes the NodeClaim.
	Remove func() error
}

// Commit deletes a NodeClaim. The first of a unit is checked before that, and a group is put on record. Nothing is
// deleted unless those succeed.
func (t *Tracker) Commit(claim types.UID, steps Steps) error {
	t.mu.Lock()
	r := t.removals[claim]
	t.mu.Unlock()
	checked := func(step func() error) func() error {
		return func() error {
			if err := steps.Check(); err != nil {
				return err
			}
			return step()
		}
	}
	switch {
	case r == nil:
		return checked(steps.Remove)()
	case len(r.claims) == 1:
		return t.commit(r, checked(steps.Remove), steps.Remove)
	}
	if err := t.commit(r, checked(func() error { return steps.Record(r.Pool, r.claims) }), func() error { return nil }); err != nil {
		return err
	}
	return steps.Remove()
}

// CallOff notes that the NodeClaim's removal is about to be abandoned, and not because a replacement has failed.
func (t *Tracker) CallOff(claim types.UID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r := t.removals[claim]; r != nil {
		r.calledOff = true
	}
}

// commit takes the step that puts a removal past recall and counts it, or calls again if that has been done.
func (t *Tracker) commit(r *removal, step, again func() error) error {
	r.committing.Lock()
	defer r.committing.Unlock()
	t.mu.Lock()
	done := r.state == committed
	t.mu.Unlock()
	if done {
		return again()
	}
	if err := step(); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	r.state = committed
	t.failures.succeeded(r)
	for _, count := range r.counts {
		count.Add()
	}
	return nil
}
