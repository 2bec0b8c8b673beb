package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
)

// A measure is something that is measured. Times are in seconds, sizes in bytes.
type measure int

const (
	wall       measure = iota // the whole work
	latency                   // the median of its steps
	cpu                       // user and system time of the client
	cpuPerHost                // the same, divided by the hosts
	peak                      // the client's largest resident size
	held                      // memory for one connection
	forks                     // that the host makes for one command
	execs                     // likewise
	killed                    // controllers
	notOnce                   // jobs that did not run exactly once
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

func (m measure) format(v float64) string {
	switch m {
	case latency:
		return seconds(v) + " each"
	case cpu:
		return seconds(v) + " CPU"
	case cpuPerHost:
		return seconds(v) + " CPU a host"
	case peak, held:
		return size(v)
	case forks:
		return number(v) + " forks"
	case execs:
		return number(v) + " execs"
	case killed:
		return number(v) + " killed"
	case notOnce:
		return number(v) + " jobs not run exactly once"
	default:
		return seconds(v)
	}
}

// number writes v with three significant digits, or more before the point.
func number(v float64) string {
	switch {
	case math.Abs(v) >= 100:
		return thousands(int(math.Round(v)))
	case math.Abs(v) < 1e-3:
		return "0"
	}
	return strconv.FormatFloat(v, 'g', 3, 64)
}

func thousands(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", thousands(n/1000), n%1000)
}

func seconds(v float64) string {
	switch {
	case v < 1e-3:
		return number(v*1e6) + " µs"
	case v < 1:
		return number(v*1e3) + " ms"
	}
	return number(v) + " s"
}

func size(v float64) string {
	if v < 2*mib {
		return number(v/kib) + " KiB"
	}
	return number(v/mib) + " MiB"
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// figures are one contender's measurements.
type figures map[measure]float64

func medians(rounds []figures) figures {
	f := make(figures)
	for m := range rounds[0] {
		var values []float64
		for _, round := range rounds {
			values = append(values, round[m])
		}
		f[m] = median(values)
	}
	return f
}

// A table holds a case's figures by contender.
type table map[string]figures

// least returns the smallest figure among the contenders, or NaN if one of them
// has none, so that no target is reached for want of a peer.
func (t table) least(m measure, contenders ...string) float64 {
	least := math.Inf(1)
	for _, name := range contenders {
		v, ok := t[name][m]
		if !ok {
			return math.NaN()
		}
		least = min(least, v)
	}
	return least
}

// A formula computes one number from a case's figures.
type formula func(table) float64

// figure is the best figure among the contenders.
func figure(m measure, contenders ...string) formula {
	return func(t table) float64 { return t.least(m, contenders...) }
}

func (f formula) over(g formula) formula {
	return func(t table) float64 { return f(t) / g(t) }
}

func (f formula) in(unit float64) formula {
	return func(t table) float64 { return f(t) / unit }
}

func (f formula) percent() formula { return f.in(0.01) }

// speedup is how many times smaller inhaul's figure is than the best peer's.
func speedup(m measure, peers ...string) formula { return figure(m, peers...).over(figure(m, inhaul)) }

// cost is how many times larger inhaul's figure is than the best peer's.
func cost(m measure, peers ...string) formula { return figure(m, inhaul).over(figure(m, peers...)) }

// A target is a bound that a case's figures should keep.
type target struct {
	text    string
	value   formula
	reached func(float64) bool
	derived bool // the value is not among the figures, and so is shown
}

func atLeast(bound float64, unit string, value formula) target {
	return target{"at least " + number(bound) + " " + unit, value, func(v float64) bool { return v >= bound }, true}
}

func atMost(bound float64, unit string, value formula) target {
	return target{"at most " + number(bound) + " " + unit, value, func(v float64) bool { return v <= bound }, true}
}

// within bounds a figure of inhaul's, and of each of the given variants.
func within(m measure, bound float64, variants ...string) target {
	worst := func(t table) float64 {
		v := t.least(m, inhaul)
		for _, name := range variants {
			v = max(v, t.least(m, name))
		}
		return v
	}
	return target{"at most " + m.format(bound), worst, func(v float64) bool { return v <= bound }, false}
}

func (g target) saying(text string) target {
	g.text = text
	return g
}

// judge says whether the figures reach the target.
func (g target) judge(t table) string {
	v := g.value(t)
	if math.IsNaN(v) {
		return "not measured"
	}
	verdict := "MISSED"
	if g.reached(v) {
		verdict = "reached"
	}
	if g.derived {
		verdict += " (" + number(v) + ")"
	}
	return verdict
}
