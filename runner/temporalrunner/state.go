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
	Plan     plan           `json:"plan"`
	Key      string         `json:"key,omitempty"` // [Result.Run]
	Deadline time.Time      `json:"deadline,omitzero"`
	Entries  []byte         `json:"entries,omitempty"` // deflated
	Outcomes []outcome      `json:"verdicts,omitempty"`
	Workers  []workerStatus `json:"contact,omitempty"` // one for each zone
	Mode     mode           `json:"mode,omitempty"`
	Halt     outcome        `json:"halt,omitzero"` // of hosts that the mode keeps from beginning
}

// A stage is what is known of a host's job or upload.
type stage byte

const (
	fresh   stage = '0' // it has not been asked for
	inDoubt stage = '1' // it may have been
	begun   stage = '2' // the host has confirmed it
	settled stage = '3' // the host has its outcome
)

// An entry is what the workflow knows of one host.
type entry struct {
	stage   stage
	flags   byte
	losses  byte   // how many of its shards have failed
	outcome uint32 // an index into Outcomes
}

const entryBytes = 7

const (
	// keepRecord is for a host that was ever in doubt. A worker that was taken for dead
	// may yet wake and ask for the job, and only the record keeps that from running.
	keepRecord   = 1 << iota
	needsCleanup // the record is yet to be removed
	unstored     // the sink refused the result
)

// A hostTable is a state, unpacked.
type hostTable struct {
	state
	hostList
	entries  []entry
	spans    []waves.Span
	index    map[outcome]uint32
	progress Progress
}

func unpack(s state) (*hostTable, error) {
	hosts, err := s.Plan.hosts()
	if err != nil {
		return nil, err
	}
	t := &hostTable{
		state: s, hostList: hosts, entries: slices.Repeat([]entry{{stage: fresh}}, len(hosts.names)),
		spans: waves.Split(len(hosts.names), s.Plan.Spec.Waves), index: map[outcome]uint32{},
	}
	t.progress = Progress{Hosts: len(t.names), Waves: len(t.spans)}
	for i, o := range s.Outcomes {
		t.index[o] = uint32(i)
	}
	if s.Entries == nil {
		t.Workers = make([]workerStatus, len(s.Plan.Zones))
		return t, nil
	}
	raw, err := inflate(s.Entries, maxHosts*entryBytes)
	if err != nil || len(raw) != len(t.names)*entryBytes || len(s.Workers) != len(s.Plan.Zones) {
		return nil, errors.Join(errors.New("the run's state does not match its plan"), err)
	}
	for i := range t.entries {
		b := raw[i*entryBytes:]
		e := entry{stage(b[0]), b[1], b[2], binary.BigEndian.Uint32(b[3:])}
		t.entries[i] = e
		if e.stage == settled {
			if int(e.outcome) >= len(s.Outcomes) {
				return nil, errors.New("the run's state lacks an outcome")
			}
			t.count(e)
		}
	}
	return t, nil
}

func (t *hostTable) pack() state {
	raw := make([]byte, 0, len(t.entries)*entryBytes)
	for _, e := range t.entries {
		raw = binary.BigEndian.AppendUint32(append(raw, byte(e.stage), e.flags, e.losses), e.outcome)
	}
	s := t.state
	s.Entries = deflate(raw)
	return s
}

// settle gives host i its one outcome.
func (t *hostTable) settle(i int, o outcome) {
	at, ok := t.index[o]
	if !ok {
		at = uint32(len(t.Outcomes))
		t.index[o], t.Outcomes = at, append(t.Outcomes, o)
	}
	t.entries[i].stage, t.entries[i].outcome = settled, at
	t.count(t.entries[i])
}

func (t *hostTable) count(e entry) {
	switch t.Outcomes[e.outcome].Kind {
	case "":
		t.progress.Succeeded++
	case transport.ErrSkipped:
		t.progress.Skipped++
	default:
		t.progress.Failed++
	}
	if e.flags&unstored != 0 {
		t.progress.Unstored++
	}
}

func (t *hostTable) report() Progress {
	p := t.progress
	p.Halted = strings.TrimPrefix(t.Halt.Reason, "skipped: ")
	return p
}

func (t *hostTable) settledHosts() int {
	return t.progress.Succeeded + t.progress.Failed + t.progress.Skipped
}

// result returns what the history holds of host i, which is settled.
func (t *hostTable) result(i int) Result {
	name, o := t.names[i], t.Outcomes[t.entries[i].outcome]
	res := Result{Run: t.Key, Host: name, Zone: t.Plan.Zones[t.zoneOf[i]], Err: o.error(name), ExitCode: o.ExitCode, Brief: true}
	if t.Plan.Spec.Upload == nil {
		res.Job = jobID(t.Key, name)
	}
	return res
}
