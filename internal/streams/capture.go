package runner

import "slices"

// A capture keeps the first and the last bytes of a stream, up to a limit in all.
type capture struct {
	limit     int
	head      []byte
	tail      []byte // a ring, once it is full
	oldest    int    // where in tail the next byte goes
	truncated bool
}

func (c *capture) write(p []byte) {
	n := min(len(p), c.limit/2-len(c.head))
	c.head, p = append(c.head, p[:n]...), p[n:]

	size := c.limit - c.limit/2
	n = min(len(p), size-len(c.tail))
	c.tail, p = append(c.tail, p[:n]...), p[n:]

	c.truncated = c.truncated || len(p) > 0
	for p = p[max(0, len(p)-size):]; len(p) > 0; p = p[n:] {
		n = copy(c.tail[c.oldest:], p)
		c.oldest = (c.oldest + n) % size
	}
}

func (c *capture) bytes() []byte {
	if len(c.tail) == 0 {
		return c.head
	}
	return slices.Concat(c.head, c.tail[c.oldest:], c.tail[:c.oldest])
}

// last returns up to n of the newest bytes.
func (c *capture) last(n int) []byte {
	parts := [][]byte{c.tail[:c.oldest], c.tail[c.oldest:]}
	if !c.truncated {
		parts = append(parts, c.head)
	}
	var last []byte
	for _, part := range parts {
		last = slices.Concat(part[max(0, len(part)-(n-len(last))):], last)
	}
	return last
}
