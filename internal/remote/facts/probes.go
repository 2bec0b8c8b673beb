package runner

import (
	"bytes"
	"encoding/json"
	"errors"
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

// splitProbes sorts the mingled lines by probe. The mounts' are also listed in order.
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

// readFacts makes what it can of the command's output. stuck is the error that
// ended the command for the sake of its unfinished probes, if one did.
func readFacts(res Result, wanted []Fact, stuck *transport.Error) (Facts, error) {
	if res.Truncated {
		return Facts{}, errors.New("the host's answer is too long to be its facts")
	}
	if bytes.HasPrefix(bytes.TrimSpace(res.Stdout), []byte("{")) {
		return decodeFacts(res.Stdout)
	}
	probes, mounts := splitProbes(res.Stdout)
	if !slices.ContainsFunc(wanted, func(f Fact) bool { return probes[string(f)] != nil }) {
		return Facts{}, fmt.Errorf(`the host's answer is not its facts: "%s"`, hosttext.Excerpt(string(res.Stdout), maxLine))
	}
	var facts Facts
	for _, fact := range wanted {
		if problem := probes[string(fact)].read(stuck, facts.parser(fact)); problem != nil {
			facts.addProblem(*problem, fact, "")
		}
		if fact == FactMounts {
			facts.readMounts(mounts, stuck)
		}
	}
	return facts, nil
}

// decodeFacts reads a fake's answer. A real host could send the same, so it is
// trusted no further.
func decodeFacts(data []byte) (Facts, error) {
	var facts Facts
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&facts); err != nil {
		return Facts{}, fmt.Errorf("the host's answer is not its facts: %s", hosttext.Excerpt(err.Error(), maxLine))
	}
	for i, p := range facts.Problems {
		facts.Problems[i].Message = hosttext.Line(p.Message)
	}
	return facts, nil
}

// read has parse read the lines of a probe that succeeded, or returns what went wrong.
func (p *probe) read(stuck *transport.Error, parse func(lines []string) bool) *FactProblem {
	switch {
	case (p == nil || p.status == "") && stuck != nil:
		return &FactProblem{Stuck: true, Survivors: stuck.Survivors, Message: fmt.Sprintf("no answer within %v", stuck.Limit)}
	case p == nil || p.status == "":
		return &FactProblem{Message: "the probe did not finish"}
	case p.status != "0":
		return &FactProblem{Message: "the probe failed: " + p.excerpt()}
	case !parse(p.lines):
		return &FactProblem{Message: "the answer cannot be read: " + p.excerpt()}
	}
	return nil
}

func (p *probe) excerpt() string {
	if len(p.lines) == 0 {
		return "no output, and exit status " + hosttext.Excerpt(p.status, 8)
	}
	return hosttext.Excerpt(strings.Join(p.lines, "\n"), maxLine)
}

func (f *Facts) addProblem(p FactProblem, fact Fact, mount string) {
	p.Fact, p.Mount = fact, mount
	p.Message = hosttext.Line(strings.TrimSpace(string(fact)+" "+mount) + ": " + p.Message)
	f.Problems = append(f.Problems, p)
}

func (f *Facts) readMounts(probes []*probe, stuck *transport.Error) {
	mounts := make([]MountFact, len(probes))
	top := map[string]int{} // a later mount hides one at the same point
	for i, p := range probes {
		mounts[i] = parseMount(p.subject)
		top[mounts[i].Point] = i
	}
	for i, m := range mounts {
		if m.Point == "" {
			f.addProblem(FactProblem{Message: "the answer cannot be read: " + hosttext.Excerpt(probes[i].subject, maxLine)}, FactMounts, "")
		} else if top[m.Point] == i {
			if problem := probes[i].read(stuck, m.parseSizes); problem != nil {
				f.addProblem(*problem, FactMounts, m.Point)
			}
			f.Mounts = append(f.Mounts, m)
		}
	}
}
