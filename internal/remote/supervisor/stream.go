package supervisor

import (
	"bytes"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/inhaul/inhaul/internal/remote/become"
	"github.com/inhaul/inhaul/internal/remote/marker"
)

const (
	// A stream reads into a small buffer until output fills it, so that an idle
	// session costs little.
	smallRead = 512
	largeRead = 64 << 10

	maxNoise = 2 << 10

	// holdFor is how long the last bytes of an interactive command's output are
	// held back for looking like the start of a marker.
	holdFor = time.Second
)

// A stream reads a session's stdout or stderr, to its end. What lies between the
// markers "started" and "closed" is the command's output, and the rest is noise.
type stream struct {
	session *session
	index   int // 0 for stdout, 1 for stderr

	mu        sync.Mutex // for the rest: read and the hold timer share it
	scanner   marker.Scanner
	inCommand bool
	discarded bool   // some of the command's output came after its writers were let go
	released  []byte // held bytes that were passed on after holdFor
}

func (st *stream) read(r io.Reader) {
	st.scanner = marker.Scanner{Prefix: []byte(st.session.prefix), Data: st.data, Marker: st.marker, Overtakes: overtakes}
	small := make([]byte, smallRead)
	buf := small
	var hold *time.Timer
	for {
		n, err := r.Read(buf)
		if hold != nil {
			hold.Stop()
		}
		st.mu.Lock()
		st.checkReleased(buf[:n])
		st.scanner.Scan(buf[:n])
		if err != nil {
			st.scanner.Flush()
		}
		holding, inCommand := len(st.scanner.Held()) > 0, st.inCommand
		st.mu.Unlock()

		switch {
		case err != nil:
			st.session.update(func(r *report) { r.eofs++ })
			return
		case !inCommand:
			buf = small
		case n == smallRead && len(buf) == smallRead:
			buf = make([]byte, largeRead)
		}
		if holding && st.session.interactive() {
			hold = time.AfterFunc(holdFor, st.release)
		}
	}
}

// framesOutput reports whether a marker's place in the stream says where the command's output begins or ends.
func framesOutput(body []byte) bool {
	verb, _, _ := bytes.Cut(body, []byte(" "))
	return string(verb) == "started" || string(verb) == "exit" || string(verb) == "closed"
}

// overtakes reports whether a marker may be written while output is in a relay.
func overtakes(body []byte) bool { return !framesOutput(body) }

// release passes on a byte or two that only chance made look like a marker: the
// command may be waiting for the answer to them.
func (st *stream) release() {
	st.mu.Lock()
	defer st.mu.Unlock()
	if held := st.scanner.Held(); len(held) > 0 && len(held) <= 2 {
		st.released = held
		st.scanner.Flush()
	}
}

// checkReleased notices when released bytes were a marker after all, cut by a
// pause in the link, so that the command fails and is not misreported.
func (st *stream) checkReleased(p []byte) {
	if st.released == nil {
		return
	}
	joined := slices.Concat(st.released, p[:min(len(p), len(st.scanner.Prefix))])
	st.released = nil
	if bytes.Contains(joined, st.scanner.Prefix) {
		st.session.update(func(r *report) { r.garbled = true })
	}
}

func (st *stream) marker(body []byte) {
	verb, _, _ := bytes.Cut(body, []byte(" "))
	if st.discarded && framesOutput(body) {
		return // it would pass the output off as whole
	}
	switch string(verb) {
	case "started":
		st.inCommand = true
	case "closed":
		st.inCommand = false
	}
	st.session.update(func(r *report) { r.note(string(body)) })
}

func (st *stream) data(p []byte) {
	s := st.session
	if st.inCommand {
		if attached := s.deliver(p, st.index); !attached {
			st.discarded = true
		}
		return
	}
	s.update(func(r *report) {
		noise := slices.Concat(s.noise[st.index], p)
		hello, prompt := []byte(s.tag+helloSuffix), []byte(s.tag+become.PromptSuffix)
		if i := bytes.LastIndex(noise, hello); i >= 0 {
			r.hellos += bytes.Count(noise, hello)
			noise = noise[i+len(hello):]
		}
		r.prompts += bytes.Count(noise, prompt)
		noise = bytes.ReplaceAll(noise, prompt, nil)
		r.noise, r.endsInPrompt = r.noise+len(p), become.EndsInPrompt(noise)
		s.noise[st.index] = bytes.Clone(noise[max(0, len(noise)-maxNoise):])
	})
}
