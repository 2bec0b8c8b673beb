package hostjob

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/inhaul/inhaul/internal/text/hosttext"
	"github.com/inhaul/inhaul/transport"
)

func TestOutputIsExactHoweverItIsCut(t *testing.T) {
	piece := rapid.SampledFrom([]string{"\x10", "\x10NON", "\n", "done\n", "data stdout 3\n", "x", "\x00"})
	rapid.Check(t, func(t *rapid.T) {
		var wire, want string
		for _, pieces := range rapid.SliceOf(rapid.SliceOf(piece)).Draw(t, "frames") {
			data := strings.Join(pieces, "")
			wire, want = wire+fmt.Sprintf("\x10NONCEdata stdout %d\n%s\x10NONCEend\n", len(data), data), want+data
		}
		short := rapid.Bool().Draw(t, "short")
		if short {
			wire, want = wire+"\x10NONCEdata stdout 9\nab\x10NONCEend\njob x\n", want+"ab"
		}
		var got bytes.Buffer
		a := newAnswer("NONCE", &got, nil, func() {})
		for wire += "done\n"; wire != ""; {
			n := rapid.IntRange(1, len(wire)).Draw(t, "size")
			_, _ = a.Write([]byte(wire[:n]))
			wire = wire[n:]
		}
		if got.String() != want || a.done == short || errors.Is(a.broken, transport.ErrFile) != short {
			t.Fatalf("got %q, want %q; done is %v, and the error %v", got.String(), want, a.done, a.broken)
		}
	})
}

func sampleEntry(t testing.TB, id string) *entry {
	lines := func(name string) []string {
		data, err := os.ReadFile("testdata/v1/" + id + ".job/" + name)
		if err != nil {
			t.Fatal(err)
		}
		all := strings.Split(string(data), "\n")
		return all[:len(all)-1]
	}
	return &entry{id: id, state: "ended", claim: lines("claim"), outcome: lines("outcome")}
}

func TestEveryLineOfARecordIsNeeded(t *testing.T) {
	for _, id := range []string{"exited", "idle"} {
		e := sampleEntry(t, id)
		if st := e.status(); !st.State.Ended() {
			t.Fatalf("the sample reads as %+v", st)
		}
		for _, file := range []*[]string{&e.claim, &e.outcome} {
			whole := *file
			for i, line := range whole {
				if strings.HasPrefix(line, "killed") {
					continue // it only says whom to reap
				}
				*file = slices.Delete(slices.Clone(whole), i, i+1)
				if st := e.status(); st.State != transport.JobUnreadable || st.ExitCode != -1 || !strings.Contains(st.Reason, "damaged") {
					t.Errorf("without %q the record reads as %+v", line, st)
				}
			}
			*file = whole
		}
	}
	e := sampleEntry(t, "exited")
	if e.outcome = sampleEntry(t, "idle").outcome; e.status().State != transport.JobUnreadable {
		t.Errorf("with another job's outcome the record reads as %+v", e.status())
	}
}

func TestDigestTellsWorkApart(t *testing.T) {
	seen := map[string]int{}
	for i, req := range []transport.JobRequest{
		{Command: transport.Command{Shell: "a b"}},
		{Command: transport.Command{Args: []string{"a b"}}},
		{Command: transport.Command{Args: []string{"a", "b"}}},
		{Command: transport.Command{Shell: "a b", Dir: "c"}},
		{Command: transport.Command{Shell: "a b", Env: transport.Env{"c": ""}}},
		{Command: transport.Command{Shell: "a b", Env: transport.Env{"c": "d"}}},
		{Command: transport.Command{Shell: "a b"}, Stdin: []byte("c")},
	} {
		if first, again := seen[Digest(req)]; again {
			t.Errorf("requests %d and %d have one digest", first, i)
		}
		req.Command.Limits.Command, req.MaxLog = 1, 1024
		seen[Digest(req)] = i
		req.Command.Limits.Command, req.MaxLog = 0, 0
		if _, same := seen[Digest(req)]; !same {
			t.Errorf("limits change the digest of request %d", i)
		}
	}
}

func FuzzAnswer(f *testing.F) {
	for _, id := range []string{"exited", "idle"} {
		e := sampleEntry(f, id)
		f.Add([]byte("\x10Ndata stdout 2\nab\x10Nend\njob " + id + "\nstate ended\nclaim " + strings.Join(e.claim, "\nclaim ") +
			"\noutcome " + strings.Join(e.outcome, "\noutcome ") + "\nfacts proc 2 2 (x) S 1\ndone\n"))
	}
	f.Add([]byte("job \x1b\nstate alive\nclaim inhaul-job 2\n"))
	f.Fuzz(func(t *testing.T, said []byte) {
		var out bytes.Buffer
		a := newAnswer("N", &out, nil, func() {})
		_, _ = a.Write(said)
		for _, st := range a.statuses(func(*entry) bool { return true }) {
			if _, err := json.Marshal(st); err != nil || st.State == "" || hosttext.Line(st.Reason) != st.Reason {
				t.Errorf("the status is %+v: %v", st, err)
			}
			if (st.ExitCode >= 0) != (st.State == transport.JobExited) || st.ExitCode >= 0 && !bytes.Contains(said, []byte("outcome state exited\n")) {
				t.Errorf("an exit code from nowhere: %+v", st)
			}
		}
	})
}
