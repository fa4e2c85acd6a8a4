package removal

import "k8s.io/apimachinery/pkg/types"

// Commit deletes a NodeClaim by calling remove. For the first member of a group it calls record before that, and
// deletes nothing unless that succeeds.
func (t *Tracker) Commit(claim types.UID, record func(pool string, claims []types.UID) error, remove func() error) error {
	t.mu.Lock()
	r := t.removals[claim]
	t.mu.Unlock()
	switch {
	case r == nil:
		return remove()
	case len(r.claims) == 1:
		return t.commit(r, remove, remove)
	}
	if err := t.commit(r, func() error { return record(r.Pool, r.claims) }, func() error { return nil }); err != nil {
		return err
	}
	return remove()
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
