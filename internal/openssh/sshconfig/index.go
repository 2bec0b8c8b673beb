package sshconfig

import (
	"slices"
	"strings"
)

// A blockIndex finds the blocks that may apply to a name without trying them
// all. Each Host pattern is filed under the literal text at one of its ends.
type blockIndex struct {
	always                []int
	exact, prefix, suffix map[string][]int
}

func indexBlocks(blocks []block) *blockIndex {
	const worthIndexing = 16
	x := &blockIndex{}
	if len(blocks) >= worthIndexing {
		x.exact, x.prefix, x.suffix = map[string][]int{}, map[string][]int{}, map[string][]int{}
	}
	for i, b := range blocks {
		if x.exact == nil || b.header == nil || b.header.name == "match" {
			x.always = append(x.always, i)
			continue
		}
		for _, pattern := range b.header.args {
			x.add(pattern, i)
		}
	}
	return x
}

func (x *blockIndex) add(pattern string, i int) {
	first, last := strings.IndexAny(pattern, "*?"), strings.LastIndexAny(pattern, "*?")
	switch {
	case pattern[0] == '!': // can only veto
	case first < 0:
		x.exact[pattern] = append(x.exact[pattern], i)
	default:
		// Take the less crowded end.
		prefix, suffix := pattern[:first], pattern[last+1:]
		if prefix != "" && len(x.prefix[prefix]) <= len(x.suffix[suffix]) || suffix == "" {
			x.prefix[prefix] = append(x.prefix[prefix], i)
		} else {
			x.suffix[suffix] = append(x.suffix[suffix], i)
		}
	}
}

// candidates returns block numbers in order. The caller must not change them.
func (x *blockIndex) candidates(name string) []int {
	if x.exact == nil {
		return x.always
	}
	found := slices.Concat(x.always, x.exact[name])
	for i := range len(name) + 1 {
		found = append(found, x.prefix[name[:i]]...)
		found = append(found, x.suffix[name[i:]]...)
	}
	slices.Sort(found)
	return slices.Compact(found)
}
