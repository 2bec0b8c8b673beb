package vardata

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
)

// scanLimit is the size up to which a scan beats an index. Most maps are the
// few variables of one host, and an index each would triple their memory.
const scanLimit = 12

// A Map keeps its keys in the order in which they first came. The zero Map is
// empty, and a nil *Map can be read.
type Map struct {
	entries []Entry
	index   map[string]int
	filter  KeyFilter
}

// A KeyFilter is a Bloom filter of keys in one word. It rules out most absent
// keys without a search. Filters are joined with |.
type KeyFilter uint64

// MayHave reports false only if key is absent.
func (f KeyFilter) MayHave(key string) bool { return f&filterOf(key) != 0 }

// filterOf hashes the length and the last byte, since many keys start alike.
func filterOf(key string) KeyFilter {
	if key == "" {
		return 1
	}
	return 1 << ((7*uint(len(key)) + uint(key[len(key)-1])) % 64)
}

// An Entry is one key of a [Map].
type Entry struct {
	Key   string
	Value any
	Line  int32
	// Coerced says that the key was a number, a boolean or null.
	Coerced bool
}

// NewMap returns an empty Map with room for size entries.
func NewMap(size int) *Map { return &Map{entries: make([]Entry, 0, size)} }

// Clone returns a copy of m that shares its values.
func (m *Map) Clone() *Map { return &Map{slices.Clone(m.entries), maps.Clone(m.index), m.filter} }

// Filter returns the filter of m's keys.
func (m *Map) Filter() KeyFilter {
	if m == nil {
		return 0
	}
	return m.filter
}

// Len returns the number of keys.
func (m *Map) Len() int { return len(m.Entries()) }

// Entries returns the entries in order. The caller must not change them.
func (m *Map) Entries() []Entry {
	if m == nil {
		return nil
	}
	return m.entries
}

// Get returns the value of key.
func (m *Map) Get(key string) (value any, ok bool) {
	if i := m.find(key); i >= 0 {
		return m.entries[i].Value, true
	}
	return nil, false
}

// Set gives key a value. A key that is already there keeps its place.
func (m *Map) Set(key string, value any) { m.Put(Entry{Key: key, Value: value}) }

// Put is [Map.Set] for a whole entry.
func (m *Map) Put(e Entry) {
	if i := m.find(e.Key); i >= 0 {
		m.entries[i] = e
		return
	}
	m.entries = append(m.entries, e)
	m.filter |= filterOf(e.Key)
	switch {
	case m.index != nil:
		m.index[e.Key] = len(m.entries) - 1
	case len(m.entries) > scanLimit:
		m.index = make(map[string]int, cap(m.entries))
		for i, e := range m.entries {
			m.index[e.Key] = i
		}
	}
}

func (m *Map) find(key string) int {
	if !m.Filter().MayHave(key) {
		return -1
	}
	if m.index != nil {
		if i, ok := m.index[key]; ok {
			return i
		}
		return -1
	}
	for i := range m.entries {
		if m.entries[i].Key == key {
			return i
		}
	}
	return -1
}

// EntryFor returns an entry whose key is spelled as in JSON, or false if key
// is not a scalar.
func EntryFor(key any) (Entry, bool) {
	switch key := key.(type) {
	case string:
		return Entry{Key: key}, true
	case Unsafe:
		return Entry{Key: string(key)}, true
	case json.Number:
		return Entry{Key: string(key), Coerced: true}, true
	case bool:
		return Entry{Key: strconv.FormatBool(key), Coerced: true}, true
	case nil:
		return Entry{Key: "null", Coerced: true}, true
	}
	return Entry{}, false
}
