package journal

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	beginA = `{"event":"begin","host":"a"}` + "\n"
	endA   = `{"event":"end","host":"a","value":1}` + "\n"
)

func head(work string) string {
	return `{"inhaul_journal":1,"salt":"s","work":"` + digest("s", work) + `"}` + "\n"
}

func must(t rapid.TB, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

func TestOpenLeavesWhatItRefuses(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{"web1\nweb2\n", "not a journal"},
		{"x", "not a journal"},
		{`{"inhaul_journal":2,"work":{}}` + "\n", "has version 2"},
		{`{"inhaul_journal":` + "\n", "line 1 is damaged"},
		{head("other") + `{"event":"beg`, "different work"},
		{head("work") + "\x00\x00\n" + endA, "line 2 is damaged"},
		{head("work") + beginA + "{]\n", "line 3 is damaged"},
		{head("work") + `{"event":"pause","host":"a"}` + "\n", `unknown event "pause"`},
		{head("work") + `{"event":"begin"}` + "\n", "no host"},
	} {
		path := filepath.Join(t.TempDir(), "journal")
		must(t, os.WriteFile(path, []byte(c.text), 0o600))
		for range 2 { // a refusal must not keep the lock
			if _, err := Open(path, "work"); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%q: got %v, want %s", c.text, err, c.want)
			}
		}
		if after, _ := os.ReadFile(path); string(after) != c.text {
			t.Errorf("%q became %q", c.text, after)
		}
	}
}

func TestTornAtEveryByte(t *testing.T) {
	text := head("work") + beginA + endA
	for cut := range len(text) + 1 {
		tails := []string{""}
		if cut >= len(head("work")) { // what a power cut may leave of an unsynced write
			tails = append(tails, "\x00\x00\x00", "\x00\x00}\n")
		}
		for _, tail := range tails {
			hosts, whole, err := scan(strings.NewReader(text[:cut]+tail), "work")
			must(t, err)
			entry, begun := hosts["a"]
			if int(whole) != strings.LastIndex(text[:cut], "\n")+1 || begun != (cut >= len(text)-len(endA)) || entry.Ended != (cut == len(text)) {
				t.Fatalf("%q: %d whole bytes, and %+v", text[:cut]+tail, whole, hosts)
			}
		}
	}
}

func TestReopeningGivesWhatWasWritten(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		path := filepath.Join(dir, "journal")
		torn := head("work") + `{"event":"end","host":"a","value":"` + strings.Repeat("x", rapid.IntRange(0, 300).Draw(t, "torn"))
		must(t, os.WriteFile(path, []byte(torn), 0o600))
		j, err := Open(path, "work")
		must(t, err)
		defer j.f.Close()
		want := map[string]Record{}
		for range rapid.IntRange(0, 8).Draw(t, "records") {
			value, _ := json.Marshal(rapid.String().Draw(t, "value"))
			r := Record{
				Event: rapid.SampledFrom([]Event{Begin, End, Forget}).Draw(t, "event"),
				Host:  rapid.SampledFrom([]string{"a", "b\n", `"`}).Draw(t, "host"), Value: value,
			}
			must(t, j.Append(r))
			if want[r.Host] = r; r.Event == Forget {
				delete(want, r.Host)
			}
		}
		data, err := os.ReadFile(path)
		must(t, err)
		hosts, whole, err := scan(bytes.NewReader(data), "work")
		must(t, err)
		if !maps.Equal(hosts, j.hosts) || len(hosts) != len(want) || int(whole) != len(data) {
			t.Fatalf("read %v from %q, but wrote %v", hosts, data, j.hosts)
		}
		for host, entry := range hosts {
			r, err := j.Read(entry)
			if must(t, err); r.Event != want[host].Event || !bytes.Equal(r.Value, want[host].Value) {
				t.Fatalf("got %+v, want %+v", r, want[host])
			}
		}
	})
}

func FuzzScan(f *testing.F) {
	f.Add(head("work") + beginA + endA + `{"event":"forget","host":"a"}` + "\n")
	f.Add(head("work") + `{"event":"end","host":"a","error":{"kind":"lost","message":"x"}}` + "\n{\x00\n")
	f.Add(`{"inhaul_jour`)
	f.Fuzz(func(t *testing.T, text string) {
		hosts, whole, err := scan(strings.NewReader(text), "work")
		if err != nil {
			return
		}
		if strings.Contains(strings.TrimSuffix(text[whole:], "\n"), "\n") {
			t.Fatalf("more than the last line is dropped: %q", text[whole:])
		}
		again, same, err := scan(strings.NewReader(text[:whole]), "work")
		if err != nil || same != whole || !maps.Equal(again, hosts) {
			t.Fatalf("the whole part reads as %v, %d, %v", again, same, err)
		}
		for host, e := range hosts {
			if r, err := parseRecord([]byte(text[e.offset:][:e.size])); err != nil || r.Host != host {
				t.Fatalf("%q leads to %+v, %v", host, r, err)
			}
		}
		if _, _, err := scan(strings.NewReader(text), "other"); whole > 0 && !errors.Is(err, ErrConflict) {
			t.Fatalf("other work gets %v", err)
		}
	})
}
