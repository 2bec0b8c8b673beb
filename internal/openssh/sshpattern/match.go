package sshpattern

import "strings"

// Match reports whether all of name matches pattern, byte by byte. It takes time
// proportional to the product of their lengths at worst.
func Match(name, pattern string) bool {
	n, p := 0, 0
	star, resume := -1, 0
	for n < len(name) {
		switch {
		case p < len(pattern) && pattern[p] == '*':
			star, resume = p, n
			p++
		case p < len(pattern) && (pattern[p] == '?' || pattern[p] == name[n]):
			n++
			p++
		case star >= 0:
			resume++
			n, p = resume, star+1
		default:
			return false
		}
	}
	return strings.TrimLeft(pattern[p:], "*") == ""
}

// MatchAny reports whether name matches one of patterns, and none that is negated by a leading !.
func MatchAny(name string, patterns []string) bool {
	matched := false
	for _, pattern := range patterns {
		if pattern, negated := strings.CutPrefix(pattern, "!"); Match(name, pattern) {
			if negated {
				return false
			}
			matched = true
		}
	}
	return matched
}

// MatchList is [MatchAny] for patterns separated by commas.
func MatchList(name, list string) bool {
	return MatchAny(name, strings.Split(list, ","))
}

// Lower folds the case of a host name as OpenSSH does: ASCII letters only.
func Lower(name string) string {
	var folded []byte
	for i := range len(name) {
		if c := name[i]; 'A' <= c && c <= 'Z' {
			if folded == nil {
				folded = []byte(name)
			}
			folded[i] = c + 'a' - 'A'
		}
	}
	if folded == nil {
		return name
	}
	return string(folded)
}
