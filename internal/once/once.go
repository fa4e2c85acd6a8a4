// Package once lets a controller that looks at everything in each pass tell of each thing only once.
package once

import "time"

// Memory remembers what has been told, for as long as it stays true. The zero value is ready for use by one goroutine.
type Memory[K comparable] struct {
	// Grace is how long a key must have been absent before it is news again. Without it, one pass is enough.
	Grace time.Duration
	// PerPass bounds the news of one pass, unless it is 0. The rest is news in a later pass.
	PerPass int

	told map[K]entry
	news int
}

type entry struct {
	// current means that the key has come up in this pass. Otherwise it last did at seenAt.
	current bool
	seenAt  time.Time
}

// IsNews notes that the key is true in this pass, and reports whether the caller should tell of it now.
func (m *Memory[K]) IsNews(key K) bool {
	told := m.Told(key)
	if !told {
		if m.PerPass > 0 && m.news >= m.PerPass {
			return false
		}
		m.news++
	}
	m.Note(key)
	return !told
}

// Note notes that the key is true in this pass, and has been told in some other way.
func (m *Memory[K]) Note(key K) {
	if m.told == nil {
		m.told = map[K]entry{}
	}
	m.told[key] = entry{current: true}
}

// Told reports whether the key is remembered.
func (m *Memory[K]) Told(key K) bool {
	_, told := m.told[key]
	return told
}

// Forget makes the key news again.
func (m *Memory[K]) Forget(key K) { delete(m.told, key) }

// EndPass forgets the keys that have not come up in this pass, once their Grace is over.
func (m *Memory[K]) EndPass(now time.Time) {
	m.news = 0
	for key, e := range m.told {
		if e.current {
			m.told[key] = entry{seenAt: now}
		} else if now.Sub(e.seenAt) >= m.Grace {
			delete(m.told, key)
		}
	}
}
