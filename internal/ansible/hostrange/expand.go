package hostrange

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

const (
	// MaxHosts is how many names one expansion may give.
	MaxHosts = 1_000_000
	// MaxName is the length in bytes of the longest name, and of the longest
	// entry of an inventory file.
	MaxName = 512

	letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

var (
	errTooMany  = fmt.Errorf("ranges give more than %d hosts", MaxHosts)
	errTooLong  = fmt.Errorf("a host name is longer than %d bytes", MaxName)
	errBrackets = errors.New("a bracket has no partner")
	errBackward = errors.New("the range ends before it starts")
)

// A span is a run of numbers, or of indexes into letters. It is counted before
// it is written out, so that a huge one costs nothing to refuse.
type span struct {
	first, count, step, width int
	alphabetic                bool
}

func (s span) at(i int) string {
	n := s.first + i*s.step
	if s.alphabetic {
		return letters[n : n+1]
	}
	if s.width == 0 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%0*d", s.width, n)
}

// A part is fixed text followed by the spans of one pair of brackets.
type part struct {
	text  string
	spans []span
}

// product returns every name that parts and tail spell, the last range
// turning fastest, unless there are more than limit.
func product(parts []part, tail string, limit int) ([]string, error) {
	total, length := int64(1), len(tail)
	for _, p := range parts {
		var count int64
		widest := 0
		for _, s := range p.spans {
			count += int64(s.count)
			widest = max(widest, len(s.at(0)), len(s.at(s.count-1)))
		}
		if total *= min(count, MaxHosts+1); total > int64(limit) {
			return nil, errTooMany
		}
		length += len(p.text) + widest
	}
	if length > MaxName {
		return nil, errTooLong
	}
	names := []string{""}
	for _, p := range parts {
		longer := make([]string, 0, len(names))
		for _, name := range names {
			for _, s := range p.spans {
				for i := range s.count {
					longer = append(longer, name+p.text+s.at(i))
				}
			}
		}
		names = longer
	}
	for i := range names {
		names[i] += tail
	}
	return names, nil
}

// Expand returns the names that an entry of an inventory file stands for. Its
// ranges are [first:last] or [first:last:step], of numbers or letters.
func Expand(entry string) ([]string, error) {
	if len(entry) > MaxName {
		return nil, errTooLong
	}
	var parts []part
	for strings.Contains(entry, "[") {
		text, rest, _ := strings.Cut(entry, "[")
		bounds, rest, closed := strings.Cut(rest, "]")
		if !closed || strings.Contains(text, "]") {
			return nil, errBrackets
		}
		s, err := colonSpan(bounds)
		if err != nil || s.count == 0 {
			return nil, err
		}
		parts, entry = append(parts, part{text, []span{s}}), rest
	}
	return product(parts, entry, MaxHosts)
}

// colonSpan reads first:last:step. Numbers that run backward give no host,
// as in Ansible.
func colonSpan(text string) (span, error) {
	bounds := strings.Split(text, ":")
	if len(bounds) != 2 && len(bounds) != 3 {
		return span{}, errors.New("a range is written [first:last] or [first:last:step]")
	}
	first, last, step := bounds[0], bounds[1], 1
	if first == "" {
		first = "0"
	}
	if len(bounds) == 3 {
		n, err := strconv.ParseInt(bounds[2], 10, 32)
		step = int(n)
		if err != nil || step == 0 {
			return span{}, errors.New("the step of a range must be a number other than 0")
		}
	}
	if padded(first) && len(first) != len(last) {
		return span{}, errors.New("the bounds of a zero-padded range must have the same width")
	}
	return newSpan(first, last, step)
}

func padded(number string) bool { return len(number) > 1 && number[0] == '0' }

func newSpan(first, last string, step int) (span, error) {
	if last == "" {
		return span{}, errors.New("the range has no end")
	}
	s := span{step: step}
	if padded(first) {
		s.width = len(first)
	}
	from, to := int64(strings.Index(letters, first)), int64(strings.Index(letters, last))
	s.alphabetic = first != "" && from >= 0 && to >= 0
	if !s.alphabetic {
		var err1, err2 error
		from, err1 = strconv.ParseInt(first, 10, strconv.IntSize-2)
		to, err2 = strconv.ParseInt(last, 10, strconv.IntSize-2)
		if err := errors.Join(err1, err2); errors.Is(err, strconv.ErrRange) {
			return span{}, errors.New("a bound of the range is too large")
		} else if err != nil {
			return span{}, errors.New("the bounds of a range must be two numbers or two letters")
		}
	} else if from > to {
		return span{}, errBackward
	}
	// The end is to+1 whichever way the step goes, as in Python's range.
	distance, stride := to+1-from, int64(step)
	if step < 0 {
		distance, stride = -distance, -stride
	}
	s.first, s.count = int(from), int(min(max(distance+stride-1, 0)/stride, MaxHosts+1))
	return s, nil
}
