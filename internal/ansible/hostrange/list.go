package hostrange

import (
	"fmt"
	"net/netip"
	"strings"
	"unicode"
)

// ExpandList returns the entries of a host list, in order. Commas and white
// space separate them, and brackets hold ranges such as [1-3,7], [a-c] or
// [1:9:2], unless they hold an IPv6 address.
func ExpandList(list string) ([]string, error) {
	var names []string
	for _, entry := range splitList(list) {
		more, err := expandListEntry(entry, MaxHosts-len(names))
		if err != nil {
			return nil, fmt.Errorf("%.80q: %w", entry, err)
		}
		names = append(names, more...)
	}
	return names, nil
}

func splitList(list string) []string {
	var entries []string
	start, inside := 0, false
	for i, r := range list + "," {
		switch {
		case r == '[' || r == ']':
			inside = r == '['
		case i == len(list), !inside && (r == ',' || unicode.IsSpace(r)):
			if i > start {
				entries = append(entries, list[start:i])
			}
			start = i + len(string(r))
		}
	}
	return entries
}

func expandListEntry(entry string, limit int) ([]string, error) {
	if limit == 0 {
		return nil, errTooMany
	}
	var parts []part
	fixed := ""
	for strings.ContainsAny(entry, "[]") {
		text, rest, _ := strings.Cut(entry, "[")
		inside, rest, closed := strings.Cut(rest, "]")
		if !closed || strings.Contains(text, "]") {
			return nil, errBrackets
		}
		fixed, entry = fixed+text, rest
		if len(fixed) > MaxName {
			return nil, errTooLong
		}
		if _, err := netip.ParseAddr(inside); err == nil {
			fixed += "[" + inside + "]"
			continue
		}
		p := part{text: fixed}
		for item := range strings.SplitSeq(inside, ",") {
			s, err := listSpan(strings.TrimSpace(item))
			if err != nil {
				return nil, err
			}
			p.spans = append(p.spans, s)
		}
		parts, fixed = append(parts, p), ""
	}
	return product(parts, fixed+entry, limit)
}

func listSpan(item string) (s span, err error) {
	if strings.Contains(item, ":") {
		s, err = colonSpan(item)
	} else if first, last, ok := strings.Cut(item, "-"); ok {
		s, err = newSpan(first, last, 1)
	} else {
		s, err = newSpan(item, item, 1)
	}
	if err == nil && s.count == 0 {
		err = errBackward
	}
	return s, err
}
