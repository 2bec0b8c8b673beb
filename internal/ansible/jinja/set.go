package jinja

import "slices"

// A set holds values by Python's equality. Text is found in constant time.
type set struct {
	texts  map[string]bool
	others []ref
}

func (s *set) has(r *Renderer, x ref) bool {
	if isText(defined(x)) {
		return s.texts[r.text(x)]
	}
	return slices.ContainsFunc(s.others, func(y ref) bool { return r.equal(x, y, 0) })
}

func (s *set) add(x ref) {
	if text, ok := asText(x); ok {
		s.texts[text] = true
	} else {
		s.others = append(s.others, defined(x))
	}
}

func (r *Renderer) setOf(list ref) *set {
	s := &set{texts: map[string]bool{}}
	for _, item := range r.items(list) {
		s.add(item)
	}
	return s
}

// distinct returns the first of the items with each key.
func (r *Renderer) distinct(items []ref, key func(ref) ref) (kept []ref) {
	seen := set{texts: map[string]bool{}}
	for _, item := range items {
		if k := key(item); !seen.has(r, k) {
			seen.add(k)
			kept = append(kept, item)
		}
	}
	return kept
}

func itself(x ref) ref { return x }

func union(c *call) ref {
	return listOf(c.distinct(append(c.items(c.in), c.items(c.arg("b"))...), itself))
}

// sift returns the distinct items that are in the other list, or those that are not.
func (c *call) sift(inOther bool) ref {
	other := c.setOf(c.arg("b"))
	items := c.distinct(c.items(c.in), itself)
	return listOf(slices.DeleteFunc(items, func(x ref) bool { return other.has(c.Renderer, x) != inOther }))
}
