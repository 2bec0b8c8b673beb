package hostrange

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// maxNumber is the most digits that fold: as many as a bound holds on any platform.
const maxNumber = 8

// Fold returns a host list that [ExpandList] turns into the same set of names.
func Fold(names []string) string {
	// Names fold together only if they differ in nothing but their numbers.
	families := map[string][][]string{}
	for _, name := range names {
		fields := splitNumbers(name)
		var shape strings.Builder
		for i := 0; i < len(fields); i += 2 {
			shape.WriteString(strconv.Quote(fields[i]))
		}
		families[shape.String()] = append(families[shape.String()], fields)
	}
	var entries []string
	for _, shape := range slices.Sorted(maps.Keys(families)) {
		family := families[shape]
		slices.SortFunc(family, func(a, b []string) int { return slices.CompareFunc(a, b, compareNumbers) })
		family = slices.CompactFunc(family, slices.Equal)
		for field := len(family[0]) - 2; field > 0; field -= 2 {
			family = foldField(family, field)
		}
		for _, fields := range family {
			entries = append(entries, strings.Join(fields, ""))
		}
	}
	return strings.Join(entries, ",")
}

func compareNumbers(a, b string) int {
	return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
}

// splitNumbers returns text and numbers by turns, with text first and last.
// Digits within brackets are part of an IPv6 address, and count as text.
func splitNumbers(name string) []string {
	var fields []string
	start, inside := 0, false
	for i := 0; i < len(name); {
		size := len(name[i:]) - len(strings.TrimLeft(name[i:], "0123456789"))
		if name[i] == '[' || name[i] == ']' {
			inside = name[i] == '['
		}
		if size > 0 && size <= maxNumber && !inside {
			fields = append(fields, name[start:i], name[i:i+size])
			start = i + size
		}
		i += max(size, 1)
	}
	return append(fields, name[start:])
}

// foldField joins the members of a sorted family that differ only in field.
func foldField(family [][]string, field int) [][]string {
	var folded, numbers [][]string
	index := map[string]int{}
	for _, fields := range family {
		others := strings.Join(fields[:field], "") + "\x00" + strings.Join(fields[field+1:], "")
		i, ok := index[others]
		if !ok {
			i, index[others] = len(folded), len(folded)
			folded, numbers = append(folded, fields), append(numbers, nil)
		}
		numbers[i] = append(numbers[i], fields[field])
	}
	for i, fields := range folded {
		if len(numbers[i]) > 1 {
			fields[field] = "[" + ranges(numbers[i]) + "]"
		}
	}
	return folded
}

// ranges writes sorted numbers as 1-3,7.
func ranges(numbers []string) string {
	var items []string
	for len(numbers) > 0 {
		s, _ := newSpan(numbers[0], numbers[0], 1) // digits, and few enough
		n := 1
		for n < len(numbers) && numbers[n] == s.at(n) {
			n++
		}
		item := numbers[0]
		if n > 1 {
			item += "-" + numbers[n-1]
		}
		items, numbers = append(items, item), numbers[n:]
	}
	return strings.Join(items, ",")
}
