package streams

import "slices"

// A Capture keeps the first and the last bytes of a stream, up to a limit in all.
type Capture struct {
	Limit     int
	Truncated bool // bytes between head and tail were dropped

	head   []byte
	tail   []byte // a ring, once it is full
	oldest int    // where in tail the next byte goes
}

// Add takes in the stream's next bytes.
func (c *Capture) Add(p []byte) {
	n := min(len(p), c.Limit/2-len(c.head))
	c.head, p = append(c.head, p[:n]...), p[n:]

	size := c.Limit - c.Limit/2
	n = min(len(p), size-len(c.tail))
	c.tail, p = append(c.tail, p[:n]...), p[n:]

	c.Truncated = c.Truncated || len(p) > 0
	for p = p[max(0, len(p)-size):]; len(p) > 0; p = p[n:] {
		n = copy(c.tail[c.oldest:], p)
		c.oldest = (c.oldest + n) % size
	}
}

// Bytes returns the head and the tail, joined.
func (c *Capture) Bytes() []byte {
	if len(c.tail) == 0 {
		return c.head
	}
	return slices.Concat(c.head, c.tail[c.oldest:], c.tail[:c.oldest])
}

// last returns up to n of the newest bytes.
func (c *Capture) last(n int) []byte {
	parts := [][]byte{c.tail[:c.oldest], c.tail[c.oldest:]}
	if !c.Truncated {
		parts = append(parts, c.head)
	}
	var last []byte
	for _, part := range parts {
		last = slices.Concat(part[max(0, len(part)-(n-len(last))):], last)
	}
	return last
}
