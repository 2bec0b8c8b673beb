package marker

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const testPrefix = "\x10NONCE234567ABCDE"

// split feeds a Scanner the stream in chunks of the sizes that next gives.
func split(stream string, next func() int) (data string, markers []string, mostHeld int) {
	var out bytes.Buffer
	d := Scanner{
		Prefix:    []byte(testPrefix),
		Data:      func(p []byte) { out.Write(p) },
		Marker:    func(body []byte) { markers = append(markers, string(body)) },
		Overtakes: func(body []byte) bool { return !bytes.HasPrefix(body, []byte("exit ")) },
	}
	for rest := []byte(stream); len(rest) > 0; {
		n := min(next(), len(rest))
		d.Scan(slices.Clone(rest[:n]))
		rest, mostHeld = rest[n:], max(mostHeld, len(d.Held()))
	}
	d.Flush()
	return out.String(), markers, mostHeld
}

func TestMarkersAreStrippedAtAnyChunkBorder(t *testing.T) {
	// Output that comes as close to a marker as it can without knowing the nonce.
	output := rapid.Map(rapid.SliceOf(rapid.SampledFrom([]string{"a", "\n", "\r", "\x10", "\x10NON", testPrefix[:len(testPrefix)-1] + "x", "exit 0\n"})),
		func(pieces []string) string { return strings.Join(pieces, "") })
	rapid.Check(t, func(t *rapid.T) {
		var stream, want string
		var wantMarkers []string
		for range rapid.IntRange(0, 6).Draw(t, "markers") {
			text, marker := output.Draw(t, "output"), testPrefix+"exit 7"+rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "end")
			if rapid.Bool().Draw(t, "cut by another") {
				at := rapid.IntRange(0, len(marker)-1).Draw(t, "at")
				marker = marker[:at] + testPrefix + "taken\n" + marker[at:]
				wantMarkers = append(wantMarkers, "taken")
			}
			stream, want, wantMarkers = stream+text+marker, want+text, append(wantMarkers, "exit 7")
		}
		got, markers, _ := split(stream, func() int { return rapid.IntRange(1, 60).Draw(t, "chunk") })
		if got != want || !slices.Equal(markers, wantMarkers) {
			t.Fatalf("got %q and %q, want %q and %q", got, markers, want, wantMarkers)
		}
	})
}

func TestTextIsNeverHeldBack(t *testing.T) {
	if _, _, held := split("Passwort für é☃: ", func() int { return 1 }); held > 0 {
		t.Errorf("held %d bytes", held)
	}
}

func FuzzMarkers(f *testing.F) {
	for _, seed := range []string{
		"out" + testPrefix + "exit 0\n", testPrefix + "sta" + testPrefix + "ready\nrted 5\n", testPrefix + strings.Repeat("x", 600),
		testPrefix + "survivor -1\n" + testPrefix + "fact 1 x\n" + testPrefix + "looked 9\n" + testPrefix + "stopped lease unsure\n",
	} {
		f.Add(seed, uint8(3))
	}
	f.Fuzz(func(t *testing.T, stream string, chunk uint8) {
		got, markers, held := split(stream, func() int { return int(chunk) + 1 })
		if held > 2*MaxLen {
			t.Errorf("held %d bytes", held)
		}
		if !strings.Contains(stream, testPrefix) && got != stream {
			t.Errorf("output with no marker came out as %q", got)
		}
		size := len(got)
		for _, body := range markers {
			size += len(testPrefix) + len(body) + 1
		}
		if size > len(stream) || size < len(stream)-strings.Count(stream, "\r") {
			t.Errorf("%d bytes went in, and %d came out", len(stream), size)
		}
	})
}
