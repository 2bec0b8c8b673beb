package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

// The contenders that several cases have.
const (
	inhaul        = "inhaul"
	xcrypto       = "x/crypto"
	controlMaster = "ssh ControlMaster"
	pdsh          = "pdsh"
	pssh          = "pssh"
	clush         = "clush"
	ansible       = "Ansible"
	podmanExec    = "podman exec"
	ourTool       = "inhaul, the tool"
)

// A benchCase is one piece of work, and what inhaul should make of it.
type benchCase struct {
	name    string // for -run
	work    string
	method  string
	show    []measure
	charted bool // whether the first of show is drawn
	rounds  int
	targets []target
	// stage starts the servers and returns the contenders, inhaul first.
	stage func(*rig) []contender
}

// A contender is one way to do a case's work.
type contender struct {
	name   string
	task   task
	inside *lab.Server // the host to run on, if not this machine
	once   bool        // too slow for more than one round
	// prepare and verify run around each round, unmeasured.
	prepare, verify func() error
}

func (c contender) slow() contender {
	c.once = true
	return c
}

func isOurs(contender string) bool { return strings.HasPrefix(contender, inhaul) }

// errLeftOut marks what this machine cannot run, which is no failure.
var errLeftOut = errors.New("left out")

// installed reports a program that t needs and that is missing.
func installed(t task) error {
	if t, ok := t.(toolTask); ok {
		for _, argv := range t.Steps {
			if _, err := exec.LookPath(argv[0]); err != nil {
				return fmt.Errorf("%w: %s is not installed", errLeftOut, argv[0])
			}
		}
	}
	return nil
}

// A result is what became of a case.
type result struct {
	benchCase
	contenders []string
	figures    table
	errs       map[string]error // by contender
	took       time.Duration
}

// measure runs the contenders in turn, round after round, each round starting
// with another, and keeps the medians.
func (s settings) measure(ctx context.Context, c benchCase) (res result) {
	res = result{benchCase: c, figures: make(table), errs: make(map[string]error)}
	defer func(start time.Time) { res.took = time.Since(start) }(time.Now())
	r := newRig()
	defer r.close()
	var contenders []contender
	if err := r.try(func() { contenders = c.stage(r) }); err != nil {
		res.contenders, res.errs[inhaul] = []string{inhaul}, err
		return res
	}
	for _, who := range contenders {
		res.contenders = append(res.contenders, who.name)
		res.errs[who.name] = s.admit(who.name, who.task)
	}
	samples := make(map[string][]figures)
	for round := range c.rounds {
		for turn := range contenders {
			who := contenders[(round+turn)%len(contenders)]
			if res.errs[who.name] == nil && (round == 0 || !who.once) {
				f, err := s.sample(ctx, c, who)
				samples[who.name], res.errs[who.name] = append(samples[who.name], f), err
			}
		}
	}
	for name, rounds := range samples {
		if res.errs[name] == nil {
			res.figures[name] = medians(rounds)
		}
	}
	return res
}

// admit says why a contender is left out, if it is.
func (s settings) admit(name string, t task) error {
	if !s.only.MatchString(name) {
		return errLeftOut
	}
	return installed(t)
}

func (s settings) sample(ctx context.Context, c benchCase, who contender) (figures, error) {
	if who.prepare != nil {
		if err := who.prepare(); err != nil {
			return nil, err
		}
	}
	req := request{Task: who.task}
	if s.profile != "" && isOurs(who.name) {
		variant := strings.NewReplacer(",", "", " ", "-").Replace(strings.TrimPrefix(who.name, inhaul))
		req.Profile = filepath.Join(s.profile, c.name+variant)
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	out, err := runChild(ctx, req, who.inside)
	if err == nil && who.verify != nil {
		err = who.verify()
	}
	return out.Figures, err
}

// cell returns a contender's figures as text, or why there are none.
func (r result) cell(contender string) string {
	switch err := r.errs[contender]; {
	case errors.Is(err, errLeftOut):
		return err.Error()
	case err != nil:
		return "FAILED"
	}
	var parts []string
	for _, m := range r.show {
		if v, ok := r.figures[contender][m]; ok {
			parts = append(parts, m.format(v))
		}
	}
	return strings.Join(parts, ", ")
}

// failure returns the errors of the contenders that did not do the work.
func (r result) failure() error {
	var errs []error
	for _, name := range r.contenders {
		if err := r.errs[name]; err != nil && !errors.Is(err, errLeftOut) {
			errs = append(errs, fmt.Errorf("%s: %s: %w", r.name, name, err))
		}
	}
	return errors.Join(errs...)
}

func (r result) print(w io.Writer) {
	fmt.Fprintf(w, "%s: %s [%v]\n", r.name, r.work, r.took.Round(time.Second))
	for _, name := range r.contenders {
		fmt.Fprintf(w, "    %-30s %s\n", name, r.cell(name))
	}
	for _, g := range r.targets {
		fmt.Fprintf(w, "    > %s: %s\n", g.text, g.judge(r.figures))
	}
	fmt.Fprintln(w)
}
