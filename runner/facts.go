package runner

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/inhaul/inhaul/internal/call"
	"github.com/inhaul/inhaul/internal/remote/facts"
	"github.com/inhaul/inhaul/internal/text/hosttext"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// A Fact names one part of [Facts].
type Fact string

// The facts.
const (
	FactOS        Fact = "os"
	FactKernel    Fact = "kernel"
	FactCPU       Fact = "cpu"
	FactMemory    Fact = "memory"
	FactAddresses Fact = "addresses"
	FactMounts    Fact = "mounts"
	FactUptime    Fact = "uptime"
)

func allFacts() []Fact {
	return []Fact{FactOS, FactKernel, FactCPU, FactMemory, FactAddresses, FactMounts, FactUptime}
}

// Facts describes a host. A part that was not asked for, or could not be had, is
// zero. The text is the host's own: escape it before it reaches a terminal.
type Facts struct {
	OS        OSFacts       `json:"os,omitzero"`
	Kernel    KernelFacts   `json:"kernel,omitzero"`
	CPU       CPUFacts      `json:"cpu,omitzero"`
	Memory    MemoryFacts   `json:"memory,omitzero"`
	Addresses []AddressFact `json:"addresses,omitempty"`
	Mounts    []MountFact   `json:"mounts,omitempty"`
	Uptime    time.Duration `json:"uptime_ns,omitzero"`
	// Problems says what is missing, and why.
	Problems []FactProblem `json:"problems,omitempty"`
}

// OSFacts names the distribution, as os-release does.
type OSFacts struct {
	ID      string   `json:"id"`                // such as "ubuntu"
	Like    []string `json:"like,omitempty"`    // the IDs that it derives from
	Version string   `json:"version,omitempty"` // such as "24.04"
	Name    string   `json:"name,omitempty"`    // for people
}

// KernelFacts is what uname says.
type KernelFacts struct {
	Name     string `json:"name"` // such as "Linux"
	Release  string `json:"release"`
	Machine  string `json:"machine"` // such as "x86_64"
	Hostname string `json:"hostname"`
}

// CPUFacts describes the processors.
type CPUFacts struct {
	Count int    `json:"count"`           // logical processors online
	Model string `json:"model,omitempty"` // not every architecture says
}

// MemoryFacts holds sizes in bytes. Only Linux gives more than Total.
type MemoryFacts struct {
	Total     uint64 `json:"total"`
	Available uint64 `json:"available"`
	SwapTotal uint64 `json:"swap_total"`
	SwapFree  uint64 `json:"swap_free"`
}

// An AddressFact is one IP address of the host, with the length of its prefix.
type AddressFact struct {
	Interface string       `json:"interface"`
	Prefix    netip.Prefix `json:"prefix"`
}

// A MountFact is one file system, other than the kernel's own such as proc.
type MountFact struct {
	Point    string `json:"point"`
	Source   string `json:"source"`
	Type     string `json:"type"`
	ReadOnly bool   `json:"read_only"`
	// The sizes are in bytes, and zero if the mount has a [FactProblem].
	Size      uint64 `json:"size"`
	Used      uint64 `json:"used"`
	Available uint64 `json:"available"` // to users other than root
}

// A FactProblem is one probe that gave no answer.
type FactProblem struct {
	Fact Fact `json:"fact"`
	// Mount is the mount point, if only that one's sizes are missing.
	Mount string `json:"mount,omitempty"`
	// Stuck says that the probe ran into its limit, rather than failed.
	Stuck bool `json:"stuck"`
	// Survivors holds the pids that outlived KILL, of all the stuck probes together.
	Survivors []int `json:"survivors,omitempty"`
	// Message is one line that is safe to print.
	Message string `json:"message"`
}

// A FactsOption configures [GatherFacts].
type FactsOption func(*factsSettings)

type factsSettings struct {
	only         []Fact
	probeTimeout time.Duration
}

// WithFacts gathers only these facts: nothing else on the host is looked at. The
// default, also if none is given, is all of them.
func WithFacts(only ...Fact) FactsOption {
	return func(s *factsSettings) { s.only = append(s.only, only...) }
}

// WithProbeTimeout sets how long each fact, and each mount, may take to answer
// before it is reported as stuck. The default is 5 seconds.
func WithProbeTimeout(d time.Duration) FactsOption {
	return func(s *factsSettings) { s.probeTimeout = d }
}

// GatherFacts asks host about itself, in one call of [Runner.Run]. A probe that
// fails or hangs, as on a dead mount, is ended and listed in [Facts.Problems] while
// the others arrive: that is no error. With an error come the facts known by then.
//
// The command's text ends with "gather_facts" and the facts' names. A fake may
// answer it with a Facts in JSON.
func GatherFacts(ctx context.Context, r Runner, host inventory.Host, opts ...FactsOption) (Facts, error) {
	var s factsSettings
	for _, opt := range opts {
		opt(&s)
	}
	if err := s.validate(); err != nil {
		return Facts{}, call.Refuse(host.Name, "facts", err)
	}
	var wanted []string
	for _, f := range allFacts() {
		if len(s.only) == 0 || slices.Contains(s.only, f) {
			wanted = append(wanted, string(f))
		}
	}
	cmd := Command{
		Shell: loadProgram + "; gather_facts " + strings.Join(wanted, " "),
		Env:   transport.Env{programVariable: facts.Program}, PublicEnv: []string{programVariable},
		// Each probe prints as it begins, so silence means that all that remain have
		// had their time. They have nothing to clean up, so they need little grace.
		Limits: Limits{Idle: cmp.Or(s.probeTimeout, 5*time.Second), Grace: 200 * time.Millisecond, Capture: 8 << 20},
	}
	res, err := r.Run(ctx, host, cmd)

	// Unless the host confirmed the kill, the silence may have been the link's.
	stuck := transport.ErrorOf(err)
	if stuck != nil && (stuck.Kind != transport.ErrIdle || stuck.Effect != transport.Stopped && stuck.Effect != transport.Survivors) {
		stuck = nil
	}
	found, unreadable := readFacts(res, wanted, stuck)
	switch {
	case err != nil && (stuck == nil || unreadable != nil):
		return found, err
	case unreadable != nil:
		return found, &transport.Error{
			Host: host.Name, Op: "facts", Kind: transport.ErrProtocol, Phase: transport.PhaseCommand, Effect: transport.Exited, Err: unreadable,
		}
	}
	return found, nil
}

func (s factsSettings) validate() error {
	for _, f := range s.only {
		if !slices.Contains(allFacts(), f) {
			return fmt.Errorf("there is no fact %q; the facts are %v", f, allFacts())
		}
	}
	if s.probeTimeout < 0 {
		return errors.New("the probe timeout is negative; zero means the default")
	}
	return nil
}

// readFacts reads the output of a real host, or a fake's JSON.
func readFacts(res Result, wanted []string, stuck *transport.Error) (Facts, error) {
	if res.Truncated {
		return Facts{}, errors.New("the host's answer is too long to be its facts")
	}
	if bytes.HasPrefix(bytes.TrimSpace(res.Stdout), []byte("{")) {
		return decodeFacts(res.Stdout)
	}
	f, err := facts.Read(res.Stdout, wanted, stuck)
	return Facts{
		OS: OSFacts(f.OS), Kernel: KernelFacts(f.Kernel), CPU: CPUFacts(f.CPU), Memory: MemoryFacts(f.Memory), Uptime: f.Uptime,
		Addresses: convertAll(f.Addresses, func(a facts.Address) AddressFact { return AddressFact(a) }),
		Mounts:    convertAll(f.Mounts, func(m facts.Mount) MountFact { return MountFact(m) }),
		Problems: convertAll(f.Problems, func(p facts.Problem) FactProblem {
			return FactProblem{Fact: Fact(p.Fact), Mount: p.Mount, Stuck: p.Stuck, Survivors: p.Survivors, Message: p.Message}
		}),
	}, err
}

// decodeFacts reads a fake's answer. A real host could send the same, so it is
// trusted no further.
func decodeFacts(data []byte) (Facts, error) {
	var found Facts
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&found); err != nil {
		return Facts{}, fmt.Errorf("the host's answer is not its facts: %s", hosttext.Excerpt(err.Error(), maxLine))
	}
	for i, p := range found.Problems {
		found.Problems[i].Message = hosttext.Line(p.Message)
	}
	return found, nil
}
