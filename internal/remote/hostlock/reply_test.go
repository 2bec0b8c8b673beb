package hostlock

import (
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/text/hosttext"
)

func TestAHolderReadsBack(t *testing.T) {
	holder := Holder{User: `CORP\a b`, Machine: "é&pid=1", PID: 42}
	want := Reply{Status: Busy, Holder: holder, Age: time.Minute, Left: 2 * time.Second, Gone: true}
	if got := ParseReply(FormatBusy(holder.String(), time.Minute, 1500*time.Millisecond, true)); got != want {
		t.Errorf("got %+v", got)
	}
}

func FuzzParseReply(f *testing.F) {
	f.Add("busy -5 99999999999 held user=%1b%5b2J&machine=a%0ab")
	f.Add("busy 5 9 held user=%1b%5b2J&machine=a%0ab")
	f.Add("error \x1b[2J")
	f.Fuzz(func(t *testing.T, line string) {
		r := ParseReply(line)
		if text := r.Text + " " + r.Holder.User + " " + r.Holder.Machine; text != hosttext.Line(text) || r.Age < 0 || r.Left < 0 {
			t.Errorf("got %#v", r)
		}
	})
}
