package facts

import (
	"fmt"
	"slices"
	"strings"

	"github.com/inhaul/inhaul/internal/text/hosttext"
	"github.com/inhaul/inhaul/transport"
)

// A probe is what one of those in facts.sh printed.
type probe struct {
	subject string // what followed "begin"
	lines   []string
	status  string // empty until it has ended
}

// splitProbes sorts the interleaved lines by probe. The mounts' are also listed in order.
func splitProbes(output []byte) (probes map[string]*probe, mounts []*probe) {
	probes = map[string]*probe{}
	for line := range strings.Lines(string(output)) {
		line, whole := strings.CutSuffix(line, "\n")
		name, line, _ := strings.Cut(strings.TrimSuffix(line, "\r"), " ")
		verb, text, _ := strings.Cut(line, " ")
		switch p := probes[name]; {
		case !whole:
		case p == nil && verb == "begin":
			probes[name] = &probe{subject: text}
			if strings.HasPrefix(name, "mount:") {
				mounts = append(mounts, probes[name])
			}
		case p != nil && verb == "=":
			p.lines = append(p.lines, text)
		case p != nil && verb == "end":
			p.status = text
		}
	}
	return probes, mounts
}

// Read makes what it can of the output of [Program]. stuck is the error that ended
// the command because some probes did not finish, if one did.
func Read(output []byte, wanted []string, stuck *transport.Error) (Facts, error) {
	probes, mounts := splitProbes(output)
	if !slices.ContainsFunc(wanted, func(fact string) bool { return probes[fact] != nil }) {
		return Facts{}, fmt.Errorf(`the host's answer is not its facts: "%s"`, hosttext.Excerpt(string(output), maxExcerpt))
	}
	var facts Facts
	for _, fact := range wanted {
		if problem := probes[fact].read(stuck, facts.parser(fact)); problem != nil {
			facts.addProblem(*problem, fact, "")
		}
		if fact == "mounts" {
			facts.readMounts(mounts, stuck)
		}
	}
	return facts, nil
}

// read gives parse the lines of a probe that succeeded, or returns what went wrong.
func (p *probe) read(stuck *transport.Error, parse func(lines []string) bool) *Problem {
	switch {
	case (p == nil || p.status == "") && stuck != nil:
		return &Problem{Stuck: true, Survivors: stuck.Survivors, Message: fmt.Sprintf("no answer within %v", stuck.Limit)}
	case p == nil || p.status == "":
		return &Problem{Message: "the probe did not finish"}
	case p.status != "0":
		return &Problem{Message: "the probe failed: " + p.excerpt()}
	case !parse(p.lines):
		return &Problem{Message: "the answer cannot be read: " + p.excerpt()}
	}
	return nil
}

func (p *probe) excerpt() string {
	if len(p.lines) == 0 {
		return "no output, and exit status " + hosttext.Excerpt(p.status, 8)
	}
	return hosttext.Excerpt(strings.Join(p.lines, "\n"), maxExcerpt)
}

func (f *Facts) addProblem(p Problem, fact string, mount string) {
	p.Fact, p.Mount = fact, mount
	p.Message = hosttext.Line(strings.TrimSpace(fact+" "+mount) + ": " + p.Message)
	f.Problems = append(f.Problems, p)
}

func (f *Facts) readMounts(probes []*probe, stuck *transport.Error) {
	mounts := make([]Mount, len(probes))
	top := map[string]int{} // a later mount hides one at the same point
	for i, p := range probes {
		mounts[i] = parseMount(p.subject)
		top[mounts[i].Point] = i
	}
	for i, m := range mounts {
		if m.Point == "" {
			f.addProblem(Problem{Message: "the answer cannot be read: " + hosttext.Excerpt(probes[i].subject, maxExcerpt)}, "mounts", "")
		} else if top[m.Point] == i {
			if problem := probes[i].read(stuck, m.parseSizes); problem != nil {
				f.addProblem(*problem, "mounts", m.Point)
			}
			f.Mounts = append(f.Mounts, m)
		}
	}
}
