package journal

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/inhaul/inhaul/transport"
)

const (
	version = 1
	magic   = `{"inhaul_journal":`
)

// ErrConflict is matched by the error for a journal that is sound, but belongs to
// other work or is in use.
var ErrConflict = errors.New("the journal")

var errForeign = errors.New("the file is not a journal")

type header struct {
	Version int    `json:"inhaul_journal"`
	Salt    string `json:"salt"`
	Work    string `json:"work"` // a digest, for the description may hold secrets
}

func newHeader(work string) header {
	salt := rand.Text()
	return header{Version: version, Salt: salt, Work: digest(salt, work)}
}

func digest(salt, work string) string {
	sum := sha256.Sum256([]byte(salt + work))
	return hex.EncodeToString(sum[:])
}

// An Event is what a record says of its host.
type Event string

// The events.
const (
	Begin  Event = "begin"  // its work is about to start
	End    Event = "end"    // its work is over
	Forget Event = "forget" // it is to be treated as if it had never begun
)

// A Record is one line after the header.
type Record struct {
	Event Event     `json:"event"`
	Host  string    `json:"host"`
	At    string    `json:"at,omitempty"` // where the name led
	Time  time.Time `json:"time,omitzero"`

	DurationMS int64            `json:"duration_ms,omitempty"`
	Error      *transport.Error `json:"error,omitempty"`
	Value      json.RawMessage  `json:"value,omitempty"`
}

// An Entry is what is held in memory of a host's last record.
type Entry struct {
	At     string
	Ended  bool
	Failed bool // it ended with an error

	offset int64
	size   int
}

// An index holds the hosts that have begun, by name.
type index map[string]Entry

func (x index) apply(r Record, offset int64, size int) {
	if r.Event == Forget {
		delete(x, r.Host)
		return
	}
	x[r.Host] = Entry{At: r.At, Ended: r.Event == End, Failed: r.Error != nil, offset: offset, size: size}
}

// scan reads a journal of the given work. It returns the length of the part that
// is whole: what follows is a torn write. Zero means that there is no header yet.
func scan(r io.Reader, work string) (hosts index, whole int64, err error) {
	hosts = index{}
	lines := bufio.NewReader(r)
	start, err := lines.Peek(len(magic))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, 0, err
	}
	if string(start) != magic[:len(start)] {
		return nil, 0, errForeign
	}
	for number := 1; ; number++ {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return hosts, whole, nil
		} else if err != nil {
			return nil, 0, err
		}
		if number == 1 {
			if err := checkHeader(line, work); err != nil {
				return nil, 0, err
			}
		} else if record, err := parseRecord(line); err == nil {
			hosts.apply(record, whole, len(line))
		} else if _, end := lines.Peek(1); errors.Is(end, io.EOF) && bytes.IndexByte(line, 0) >= 0 {
			return hosts, whole, nil // a power cut kept the end of the last write, but not all its blocks
		} else {
			return nil, 0, fmt.Errorf("line %d is damaged: %w", number, err)
		}
		whole += int64(len(line))
	}
}

func checkHeader(line []byte, work string) error {
	var v struct {
		Version int `json:"inhaul_journal"`
	}
	if json.Unmarshal(line, &v) == nil && v.Version != version {
		return fmt.Errorf("the journal has version %d, and this program reads version %d", v.Version, version)
	}
	var h header
	if err := json.Unmarshal(line, &h); err != nil {
		return fmt.Errorf("line 1 is damaged: %w", err)
	}
	if h.Work != digest(h.Salt, work) {
		return fmt.Errorf("%w belongs to different work; remove it or name another", ErrConflict)
	}
	return nil
}

func parseRecord(line []byte) (Record, error) {
	var r Record
	if err := json.Unmarshal(line, &r); err != nil {
		return r, err
	}
	if r.Event != Begin && r.Event != End && r.Event != Forget {
		return r, fmt.Errorf("unknown event %.40q", r.Event)
	}
	if r.Host == "" {
		return r, errors.New("the record has no host")
	}
	return r, nil
}
