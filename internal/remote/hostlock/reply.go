package hostlock

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/inhaul/inhaul/internal/text/hosttext"
)

// A Status is the first word of a line from the host.
type Status string

// The statuses.
const (
	Held      Status = "held"
	Renewed   Status = "renewed"
	Released  Status = "released"
	Busy      Status = "busy"
	Contended Status = "contended"
	Failed    Status = "error"
)

// A Holder is a client that has a lock.
type Holder struct {
	User, Machine string
	PID           int
}

// String returns h as one word of printable ASCII.
func (h Holder) String() string {
	return url.Values{"user": {h.User}, "machine": {h.Machine}, "pid": {strconv.Itoa(h.PID)}}.Encode()
}

// A Reply is one line from the host.
type Reply struct {
	Status Status
	// Text is the reason for Failed, safe to print.
	Text string

	// The rest describe the rival, for Busy. Its names are safe to print.
	Holder    Holder
	Age, Left time.Duration
	Gone      bool
}

// FormatBusy returns the line that the script prints about a rival.
func FormatBusy(holder string, age, left time.Duration, gone bool) string {
	state := "held"
	if gone {
		state = "gone"
	}
	return fmt.Sprintln(Busy, int64(age/time.Second), int64((left+time.Second-1)/time.Second), state, holder)
}

// ParseReply reads a line from the host. Any user there can write a claim, so of a
// rival it keeps what can be read.
func ParseReply(line string) Reply {
	status, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
	r := Reply{Status: Status(status)}
	if r.Status != Busy {
		r.Text = hosttext.Excerpt(rest, 300)
		return r
	}
	var (
		age, left     int32
		state, holder string
	)
	_, _ = fmt.Sscan(rest, &age, &left, &state, &holder)
	r.Age, r.Left, r.Gone = time.Duration(max(age, 0))*time.Second, time.Duration(max(left, 0))*time.Second, state == "gone"
	fields, _ := url.ParseQuery(holder)
	r.Holder.User, r.Holder.Machine = hosttext.Excerpt(fields.Get("user"), 100), hosttext.Excerpt(fields.Get("machine"), 255)
	r.Holder.PID, _ = strconv.Atoi(fields.Get("pid"))
	return r
}
