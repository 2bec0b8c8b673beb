package supervisor

import "bytes"

const (
	// markerLead begins every marker. It is no part of any UTF-8 text, so text is
	// never held back on suspicion.
	markerLead = 0xF9
	// maxMarker is the longest write that every system keeps whole in a pipe.
	maxMarker = 512
)

// A demux splits one stream into the command's bytes and the markers among them.
//
// A marker can be cut by a chunk border. One that travels through a relay can
// also be cut by another that is written straight to the channel, though that
// one is then whole.
type demux struct {
	prefix []byte // markerLead and the nonce
	data   func([]byte)
	marker func(body []byte)
	held   []byte // may yet turn out to be markers
}

// relayed reports whether a marker keeps its place among the command's bytes.
func relayed(body []byte) bool {
	return bytes.HasPrefix(body, []byte("exit ")) || bytes.HasPrefix(body, []byte("started "))
}

// write takes the next chunk, and may overwrite it.
func (d *demux) write(p []byte) {
	if len(d.held) > 0 {
		p = append(d.held, p...)
	}
	for {
		start, end := d.whole(p)
		if start < 0 {
			break
		}
		body := bytes.TrimRight(p[start+len(d.prefix):end], "\r\n")
		cut := 0
		if !relayed(body) {
			cut = d.partial(p[:start])
		}
		d.emit(p[:start-cut])
		d.marker(body)
		copy(p[end-cut:], p[start-cut:start])
		p = p[end-cut:]
	}
	hold := d.partial(p)
	hold += d.partial(p[:len(p)-hold])
	d.emit(p[:len(p)-hold])
	d.held = bytes.Clone(p[len(p)-hold:])
}

// flush gives up on what is held, and passes it on as the command's.
func (d *demux) flush() {
	d.emit(d.held)
	d.held = nil
}

func (d *demux) emit(p []byte) {
	if len(p) > 0 {
		d.data(p)
	}
}

// whole returns the bounds of the first unbroken marker in p, or -1.
func (d *demux) whole(p []byte) (start, end int) {
	for from := 0; ; from = start + 1 {
		i := bytes.Index(p[from:], d.prefix)
		if i < 0 {
			return -1, -1
		}
		start = from + i
		rest := p[start+1 : min(len(p), start+maxMarker)]
		if n := bytes.IndexByte(rest, '\n'); n >= 0 && bytes.IndexByte(rest[:n], markerLead) < 0 {
			return start, start + n + 2
		}
	}
}

// partial returns the length of the unfinished marker that p may end in.
func (d *demux) partial(p []byte) int {
	p = p[max(0, len(p)-maxMarker+1):]
	i := bytes.LastIndexByte(p, markerLead)
	if i < 0 {
		return 0
	}
	p = p[i:]
	if bytes.HasPrefix(d.prefix, p) || bytes.HasPrefix(p, d.prefix) && bytes.IndexByte(p, '\n') < 0 {
		return len(p)
	}
	return 0
}
