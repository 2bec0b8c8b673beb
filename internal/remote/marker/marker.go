// Package marker finds a script's own words among the bytes that it passes on.
//
// A marker is the byte [Lead], a random nonce, a body and a newline. Nothing but
// the script knows the nonce, so no output or file can pass for one. The script
// writes markers with the sh library's function marker.
package marker

import (
	"bytes"
	"crypto/rand"
)

const (
	// Lead begins every marker. It is ASCII's data link escape, which every shell
	// can hold in every locale. Text does not have it, so text is never held back.
	Lead = "\x10"
	// MaxLen is the length of the longest marker: the longest write that every
	// system keeps whole in a pipe.
	MaxLen = 512
)

// NewPrefix returns what the markers of one script begin with: [Lead] and a nonce.
func NewPrefix() string { return Lead + rand.Text()[:16] }

// Assign returns sh text that gives prefix to the library's function marker.
func Assign(prefix string) string { return "inhaul_prefix='" + prefix + "'" }

// A Scanner splits one stream into markers and the data between them. It calls
// its functions in the stream's order, with slices that are valid until they return.
type Scanner struct {
	Prefix []byte
	Data   func(p []byte)
	Marker func(body []byte)
	// Overtakes, if set, reports whether a marker reaches the stream by a shorter
	// way than the data does. It may then arrive in the middle of another marker.
	Overtakes func(body []byte) bool

	held []byte // the end of the last chunk, which may begin a marker
}

// Scan takes the next chunk of the stream. It may overwrite it only if Overtakes is set.
func (s *Scanner) Scan(p []byte) {
	if len(s.held) > 0 {
		p = append(s.held, p...)
	}
	for {
		start, end := s.firstWhole(p)
		if start < 0 {
			break
		}
		body := bytes.TrimRight(p[start+len(s.Prefix):end], "\r\n")
		overtaken := 0
		if s.Overtakes != nil && s.Overtakes(body) {
			overtaken = s.unfinished(p[:start])
		}
		s.emit(p[:start-overtaken])
		s.Marker(body)
		copy(p[end-overtaken:], p[start-overtaken:start])
		p = p[end-overtaken:]
	}
	hold := s.unfinished(p)
	hold += s.unfinished(p[:len(p)-hold])
	s.emit(p[:len(p)-hold])
	s.held = bytes.Clone(p[len(p)-hold:])
}

// Held returns the bytes that are held back because they may begin a marker.
func (s *Scanner) Held() []byte { return s.held }

// Flush passes on what is held as data.
func (s *Scanner) Flush() {
	s.emit(s.held)
	s.held = nil
}

func (s *Scanner) emit(p []byte) {
	if len(p) > 0 {
		s.Data(p)
	}
}

// firstWhole returns the bounds of the first unbroken marker in p, or -1.
func (s *Scanner) firstWhole(p []byte) (start, end int) {
	for from := 0; ; from = start + 1 {
		i := bytes.Index(p[from:], s.Prefix)
		if i < 0 {
			return -1, -1
		}
		start = from + i
		rest := p[start+1 : min(len(p), start+MaxLen)]
		if n := bytes.IndexByte(rest, '\n'); n >= 0 && bytes.IndexByte(rest[:n], Lead[0]) < 0 {
			return start, start + n + 2
		}
	}
}

// unfinished returns the length of the unfinished marker that p may end in.
func (s *Scanner) unfinished(p []byte) int {
	p = p[max(0, len(p)-MaxLen+1):]
	i := bytes.LastIndexByte(p, Lead[0])
	if i < 0 {
		return 0
	}
	p = p[i:]
	if bytes.HasPrefix(s.Prefix, p) || bytes.HasPrefix(p, s.Prefix) && bytes.IndexByte(p, '\n') < 0 {
		return len(p)
	}
	return 0
}
