package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/inhaul/inhaul/internal/call"
	"github.com/inhaul/inhaul/internal/fleet/journal"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

// A Journal is a runner.Journal, which says how a run resumes.
type Journal struct {
	path     string
	file     *journal.File
	watchdog watchdog.Watchdog
	claimed  atomic.Bool // by a run
	close    func() error
}

// journalWithin bounds each use of the journal's disk.
const journalWithin = time.Minute

// OpenJournal is runner.OpenJournal.
func OpenJournal(path, work string) (*Journal, error) {
	j := &Journal{path: path, watchdog: watchdog.New()}
	file, err := journal.Open(path, work)
	if err != nil {
		return nil, j.explain(err)
	}
	j.file = file
	// A record that could not be written may be that of a host which ran.
	j.close = sync.OnceValue(func() error { return call.WithEffect(j.do(context.Background(), file.Close), transport.Unknown) })
	return j, nil
}

// Forget drops the records of hosts, unless a run is under way.
func (j *Journal) Forget(hosts ...inventory.Host) error {
	if !j.claimed.CompareAndSwap(false, true) {
		return j.explain(fmt.Errorf("%w is in use by a run", journal.ErrConflict))
	}
	defer j.release()
	return j.do(context.Background(), func() error {
		for _, h := range hosts {
			if _, begun := j.lookup(h); !begun {
				continue
			}
			if err := j.file.Append(journal.Record{Event: journal.Forget, Host: h.Name, Time: time.Now().UTC()}); err != nil {
				return err
			}
		}
		return j.file.Sync()
	})
}

// Close releases the file, and reports any record that could not be written.
// Further calls return the same.
func (j *Journal) Close() error { return j.close() }

func (j *Journal) explain(err error) *transport.Error {
	e := &transport.Error{Kind: transport.ErrFile, Op: "journal", Effect: transport.NotStarted}
	if errors.Is(err, journal.ErrConflict) {
		e.Kind = transport.ErrConflict
	}
	if p, ok := errors.AsType[*fs.PathError](err); ok {
		err = p.Err
	}
	e.Err = fmt.Errorf("%s: %w", j.path, err)
	return e
}

// do runs fn, which uses the disk. It is not cut short when ctx ends, since the
// record of a canceled run matters most; a disk that hangs is given up for good.
func (j *Journal) do(ctx context.Context, fn func() error) error {
	limits := watchdog.Limits{Total: journalWithin, Grace: time.Nanosecond}
	err := j.watchdog.Do(context.WithoutCancel(ctx), "the disk", limits, func(context.Context, watchdog.Progress) error { return fn() })
	if errors.Is(err, watchdog.ErrAbandoned) {
		err = j.file.Fail(fmt.Errorf("no answer within %v: %w", journalWithin, watchdog.ErrAbandoned))
	}
	if err != nil {
		return j.explain(err)
	}
	return nil
}

// claim reserves the journal for a run over hosts, and counts the failures that
// it holds among them. Unless it refuses, the run calls release.
func (j *Journal) claim(hosts []inventory.Host) (failures int, refusal *transport.Error) {
	if !j.claimed.CompareAndSwap(false, true) {
		return 0, j.explain(fmt.Errorf("%w is in use by another run", journal.ErrConflict))
	}
	names := make(map[string]bool, len(hosts))
	for _, h := range hosts {
		entry, begun := j.lookup(h)
		switch {
		case h.Name == "" || !utf8.ValidString(h.Name):
			refusal = j.explain(fmt.Errorf("the host name %q cannot be recorded", h.Name))
			refusal.Kind = transport.ErrConfig
		case names[h.Name]:
			refusal = j.explain(fmt.Errorf("the host %s is listed twice, and a journal knows hosts by name", h.Name))
			refusal.Kind = transport.ErrConfig
		case begun && entry.At != placeOf(h):
			refusal = j.explain(fmt.Errorf("%w belongs to different work: its %s is %s, not %s", journal.ErrConflict, h.Name, entry.At, placeOf(h)))
		case begun && (entry.Failed || !entry.Ended):
			failures++
		}
		if refusal != nil {
			j.release()
			return 0, refusal
		}
		names[h.Name] = true
	}
	return failures, nil
}

func (j *Journal) release() { j.claimed.Store(false) }

// placeOf tells hosts of one name apart, as in a staging and a production inventory.
// It leaves out the login, which a user may have to correct before resuming.
func placeOf(h inventory.Host) string {
	h = h.Redacted()
	place := strings.ToValidUTF8(cmp.Or(h.Address, h.Name), "?")
	if h.Port != 0 {
		return net.JoinHostPort(place, strconv.Itoa(h.Port))
	}
	return place
}

// lookup returns the state of a host that has begun. A nil Journal holds none.
func (j *Journal) lookup(h inventory.Host) (journal.Entry, bool) {
	if j == nil {
		return journal.Entry{}, false
	}
	return j.file.Lookup(h.Name)
}

// broken returns why the journal, if there is one, takes no more records.
func (j *Journal) broken() *transport.Error {
	if j == nil || j.file.Err() == nil {
		return nil
	}
	return j.explain(j.file.Err())
}
