// Package memo keeps parsed settings and files, so that many hosts share one parse.
package memo

import "sync"

// maxEntries bounds a Map whose keys differ from host to host.
const maxEntries = 1024

// A Map computes a value once for each key. A failure is not kept, since it may be
// temporary. The zero value is ready, and safe for concurrent use.
type Map[K comparable, V any] struct {
	mu     sync.Mutex
	values map[K]func() (V, error)
}

// Get returns key's value, calling compute if there is none yet.
func (m *Map[K, V]) Get(key K, compute func() (V, error)) (V, error) {
	m.mu.Lock()
	value, ok := m.values[key]
	if !ok {
		if m.values == nil || len(m.values) >= maxEntries {
			m.values = map[K]func() (V, error){}
		}
		value = sync.OnceValues(compute)
		m.values[key] = value
	}
	m.mu.Unlock()
	v, err := value()
	if err != nil {
		m.Delete(key)
	}
	return v, err
}

// Delete forgets key's value.
func (m *Map[K, V]) Delete(key K) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.values, key)
}
