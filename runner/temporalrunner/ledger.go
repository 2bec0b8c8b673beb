package temporalrunner

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/inhaul/inhaul/internal/fleet/waves"
	"github.com/inhaul/inhaul/transport"
)

// A state is a whole run: the workflow's input, what it continues as new with, and
// its result.
type state struct {
	Plan     plan      `json:"plan"`
	Key      string    `json:"key,omitempty"` // [Result.Run]
	Deadline time.Time `json:"deadline,omitzero"`
	Entries  []byte    `json:"entries,omitempty"` // deflated
	Verdicts []verdict `json:"verdicts,omitempty"`
	Contact  []contact `json:"contact,omitempty"` // with each zone
	Mode     mode      `json:"mode,omitempty"`
	Halt     verdict   `json:"halt,omitzero"` // on hosts that the mode keeps from beginning
}

// A stage is what is known of a host's job.
type stage byte

const (
	fresh   stage = '0' // it has not been asked for
	inDoubt stage = '1' // it may have been
	begun   stage = '2' // the host has confirmed it
	settled stage = '3' // the host has its verdict
)

// An entry is what the workflow knows of one host.
type entry struct {
	stage   stage
	flags   byte
	losses  byte   // how many of its shards have failed
	verdict uint32 // an index into Verdicts
}

const entryBytes = 7

const (
	// keepRecord is for a host that was ever in doubt. A worker that was taken for dead
	// may yet wake and ask for the job, and only the record keeps that from running.
	keepRecord = 1 << iota
	toSweep    // the record is yet to be removed
	unstored   // the sink refused the result
)

// A ledger is a state, unpacked.
type ledger struct {
	state
	names    []string
	zoneOf   []byte
	entries  []entry
	spans    []waves.Span
	index    map[verdict]uint32
	progress Progress
}

func openLedger(s state) (*ledger, error) {
	names, zoneOf, err := s.Plan.hosts()
	if err != nil {
		return nil, err
	}
	l := &ledger{
		state: s, names: names, zoneOf: zoneOf, entries: slices.Repeat([]entry{{stage: fresh}}, len(names)),
		spans: waves.Split(len(names), s.Plan.Spec.Waves), index: map[verdict]uint32{},
	}
	l.progress = Progress{Hosts: len(names), Waves: len(l.spans)}
	for i, v := range s.Verdicts {
		l.index[v] = uint32(i)
	}
	if s.Entries == nil {
		l.Contact = make([]contact, len(s.Plan.Zones))
		return l, nil
	}
	raw, err := inflate(s.Entries, maxHosts*entryBytes)
	if err != nil || len(raw) != len(names)*entryBytes || len(s.Contact) != len(s.Plan.Zones) {
		return nil, errors.Join(errors.New("the run's state does not match its plan"), err)
	}
	for i := range l.entries {
		b := raw[i*entryBytes:]
		e := entry{stage(b[0]), b[1], b[2], binary.BigEndian.Uint32(b[3:])}
		if l.entries[i] = e; e.stage == settled {
			if int(e.verdict) >= len(s.Verdicts) {
				return nil, errors.New("the run's state lacks a verdict")
			}
			l.count(e)
		}
	}
	return l, nil
}

func (l *ledger) pack() state {
	raw := make([]byte, 0, len(l.entries)*entryBytes)
	for _, e := range l.entries {
		raw = binary.BigEndian.AppendUint32(append(raw, byte(e.stage), e.flags, e.losses), e.verdict)
	}
	s := l.state
	s.Entries = deflate(raw)
	return s
}

// settle gives host i its one verdict.
func (l *ledger) settle(i int, v verdict) {
	at, ok := l.index[v]
	if !ok {
		at = uint32(len(l.Verdicts))
		l.index[v], l.Verdicts = at, append(l.Verdicts, v)
	}
	l.entries[i].stage, l.entries[i].verdict = settled, at
	l.count(l.entries[i])
}

func (l *ledger) count(e entry) {
	switch l.Verdicts[e.verdict].Kind {
	case "":
		l.progress.Succeeded++
	case transport.ErrSkipped:
		l.progress.Skipped++
	default:
		l.progress.Failed++
	}
	if e.flags&unstored != 0 {
		l.progress.Unstored++
	}
}

func (l *ledger) report() Progress {
	p := l.progress
	p.Halted = strings.TrimPrefix(l.Halt.Reason, "skipped: ")
	return p
}

func (l *ledger) settledHosts() int {
	return l.progress.Succeeded + l.progress.Failed + l.progress.Skipped
}

// result returns what the history holds of host i, which is settled.
func (l *ledger) result(i int) Result {
	name, v := l.names[i], l.Verdicts[l.entries[i].verdict]
	return Result{
		Run: l.Key, Host: name, Zone: l.Plan.Zones[l.zoneOf[i]], Job: jobID(l.Key, name),
		Err: v.error(name), ExitCode: v.ExitCode, Brief: true,
	}
}
