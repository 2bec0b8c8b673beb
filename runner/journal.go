package runner

import (
	"github.com/inhaul/inhaul/internal/fleet"
	"github.com/inhaul/inhaul/inventory"
)

// A Journal is a file from which a run of [Each] resumes after a crash or a stop.
// Given one by [WithJournal], Each treats a host by what the file says of its name:
//
//   - Nothing, or that it was [Outcome.Untouched]: it runs.
//   - That it finished, well or badly: its outcome is yielded again, as Resumed.
//   - That it was in flight: it fails as [transport.ErrLost], with the effect
//     [transport.Unknown], and does not run.
//
// Recorded failures count towards [WithMaxFailures] from the start. Values are kept
// as JSON, in a file that only its owner can read; errors as [transport.ErrorOf]
// gives them. If the file cannot be written, no further host begins.
type Journal struct{ journal *fleet.Journal }

// OpenJournal opens the journal at path, or creates it. work is any text that tells
// this work from other work, such as the command or the release; only its digest
// is stored. A journal of different work, or one that is open elsewhere, gives
// [transport.ErrConflict]; any other trouble gives [transport.ErrFile].
func OpenJournal(path, work string) (*Journal, error) {
	j, err := fleet.OpenJournal(path, work)
	if err != nil {
		return nil, err
	}
	return &Journal{j}, nil
}

// Forget makes the next run treat hosts as if they had never begun: for those that
// failed or were in flight, once you know that running them again is safe. It gives
// [transport.ErrConflict] during a run.
func (j *Journal) Forget(hosts ...inventory.Host) error { return j.journal.Forget(hosts...) }

// Close releases the file, and reports any record that could not be written.
// Further calls return the same.
func (j *Journal) Close() error { return j.journal.Close() }
