package supervisor

import (
	"bytes"
	"io"
	"slices"
	"sync"
	"time"
)

const (
	// A stream reads into a small buffer until output fills it, so that a kept
	// session costs little.
	smallRead = 512
	largeRead = 64 << 10

	maxNoise = 2 << 10

	// holdFor is how long the last bytes of an interactive command's output are
	// held back for looking like the start of a marker.
	holdFor = time.Second
)

// A stream reads a session's stdout or stderr, to its end.
type stream struct {
	s *session

	mu       sync.Mutex // for the rest: read and the hold timer share it
	demux    demux
	depth    int    // started markers, less exit markers
	released []byte // held bytes that were passed on after holdFor
}

func (st *stream) read(r io.Reader, index int) {
	st.demux = demux{
		prefix: append([]byte{markerLead}, st.s.nonce...),
		data:   func(p []byte) { st.data(p, index) },
		marker: st.marker,
	}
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
		st.demux.write(buf[:n])
		if err != nil {
			st.demux.flush()
		}
		holding, running := len(st.demux.held) > 0, st.depth > 0
		st.mu.Unlock()

		switch {
		case err != nil:
			st.s.update(func(r *report) { r.ended++ })
			return
		case !running:
			buf = small
		case n == smallRead && len(buf) == smallRead:
			buf = make([]byte, largeRead)
		}
		if holding && st.s.interactive() {
			hold = time.AfterFunc(holdFor, st.release)
		}
	}
}

// release passes on a byte or two that only chance made look like a marker: the
// command may be waiting for the answer to them.
func (st *stream) release() {
	st.mu.Lock()
	defer st.mu.Unlock()
	if held := st.demux.held; len(held) > 0 && len(held) <= 2 {
		st.released = held
		st.demux.flush()
	}
}

// checkReleased notices when released bytes were a marker after all, cut by a
// pause in the link, so that the command fails and is not misreported.
func (st *stream) checkReleased(p []byte) {
	if st.released == nil {
		return
	}
	joined := slices.Concat(st.released, p[:min(len(p), len(st.demux.prefix))])
	st.released = nil
	if bytes.Contains(joined, st.demux.prefix) {
		st.s.update(func(r *report) { r.garbled = true })
	}
}

func (st *stream) marker(body []byte) {
	if relayed(body) {
		if body[0] == 's' {
			st.depth++
		} else {
			st.depth--
		}
	}
	st.s.update(func(r *report) { r.note(string(body)) })
}

func (st *stream) data(p []byte, index int) {
	if st.depth > 0 {
		st.s.deliver(p, index)
		return
	}
	st.s.update(func(r *report) {
		noise := slices.Concat(st.s.noise[index], p)
		hello, prompt := []byte(st.s.tag+helloSuffix), []byte(st.s.tag+promptSuffix)
		if i := bytes.LastIndex(noise, hello); i >= 0 {
			r.hellos += bytes.Count(noise, hello)
			noise = noise[i+len(hello):]
		}
		r.prompts += bytes.Count(noise, prompt)
		noise = bytes.ReplaceAll(noise, prompt, nil)
		st.s.noise[index] = bytes.Clone(noise[max(0, len(noise)-maxNoise):])
	})
}
