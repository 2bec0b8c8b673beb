package hosttext

import "sync"

// A Tail is an [io.Writer] that keeps the last bytes written to it, so that an
// error can quote a program's stderr however much the program prints. It is safe
// for concurrent use.
type Tail struct {
	limit int

	mu      sync.Mutex
	kept    []byte
	dropped bool
}

// NewTail returns a Tail that keeps the last limit bytes. It allocates as it fills.
func NewTail(limit int) *Tail { return &Tail{limit: limit} }

// Write never fails.
func (t *Tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	added := p[max(0, len(p)-t.limit):]
	excess := max(0, len(t.kept)+len(added)-t.limit)
	t.kept = append(t.kept[excess:], added...)
	t.dropped = t.dropped || excess > 0 || len(added) < len(p)
	return len(p), nil
}

// String returns the bytes that are kept, as they were written. They are not safe to print.
func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.kept)
}

// Truncated reports whether more was written than is kept.
func (t *Tail) Truncated() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.dropped
}

// Excerpt returns the bytes that are kept in the form of [Excerpt]: on one line,
// escaped, and starting with "…" if earlier ones were dropped. It returns "" if
// they are all white space.
func (t *Tail) Excerpt() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	text := string(t.kept)
	if !t.dropped {
		return Excerpt(text, len(text))
	}
	text = Excerpt(trimPartialRune(text), len(text))
	if text == "" {
		return ""
	}
	return "…" + text
}
