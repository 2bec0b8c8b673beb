package memtransport

import (
	"time"

	"github.com/inhaul/inhaul/inventory"
)

// An Operation is one attempt at anything on a host.
type Operation struct {
	// Host is as it was dialed, with its Identity.
	Host inventory.Host
	// Op is "run", "upload", "download", "tunnel", "listen", or "job" and a verb, as in "job start".
	Op string
	// Subject is the command, the remote path, the address or the job's id.
	Subject string
	// Start and End are the times of the attempt. End is zero until it returns.
	Start, End time.Time
	// Err is what it returned. An exit status is no error here.
	Err error
}

// String returns the operation as in "web1: upload /etc/app.conf".
func (o Operation) String() string { return o.Host.Name + ": " + o.Op + " " + o.Subject }

// A logEntry is an Operation in less memory. The fleet's mu guards it.
type logEntry struct {
	host        *inventory.Host
	op, subject string
	start, end  time.Time
	err         error
}

// Operations returns all that has been asked of the hosts so far, in the order in which it
// began. [Fleet.Calls] has more about the commands.
func (f *Fleet) Operations() []Operation {
	f.mu.Lock()
	defer f.mu.Unlock()
	all := make([]Operation, len(f.entries))
	for i, e := range f.entries {
		all[i] = Operation{Host: *e.host, Op: e.op, Subject: e.subject, Start: e.start, End: e.end, Err: e.err}
	}
	return all
}

// log records the start of an operation, and returns the function that records its end.
func (f *Fleet) log(host *inventory.Host, op, subject string) (end func(*error)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.unrecorded {
		return func(*error) {}
	}
	e := &logEntry{host: host, op: op, subject: subject, start: time.Now()}
	f.entries = append(f.entries, e)
	return func(err *error) {
		f.mu.Lock()
		defer f.mu.Unlock()
		e.end, e.err = time.Now(), *err
	}
}
