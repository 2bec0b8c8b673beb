package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"

	"golang.org/x/term"
)

// A screen is the program's two output streams, and a status that stays below
// whatever is printed. Its methods may be called concurrently.
type screen struct {
	out, err stream
	fail     context.CancelCauseFunc // told when stdout cannot be written

	mu     sync.Mutex
	status string // draws the status, and leaves the cursor at its start
	drawn  bool
	ended  bool
}

// A stream is stdout or stderr, and what it leads to.
type stream struct {
	file     *os.File
	terminal bool
	cursor   bool // it obeys escape sequences
	color    bool
}

func newScreen(stdout, stderr *os.File, fail context.CancelCauseFunc) *screen {
	return &screen{out: newStream(stdout), err: newStream(stderr), fail: fail}
}

func newStream(f *os.File) stream {
	s := stream{file: f, terminal: term.IsTerminal(int(f.Fd()))}
	s.cursor = s.terminal && os.Getenv("TERM") != "dumb" && enableEscapes(f)
	s.color = s.cursor && os.Getenv("NO_COLOR") == ""
	return s
}

// size returns the columns and rows of a terminal, or else the usual ones.
func (s stream) size() (width, height int) {
	if width, height, err := term.GetSize(int(s.file.Fd())); err == nil && width > 0 && height > 0 {
		return width, height
	}
	return 80, 24
}

// isPipe reports whether another program reads s.
func (s stream) isPipe() bool {
	info, err := s.file.Stat()
	return err == nil && info.Mode()&(os.ModeNamedPipe|os.ModeSocket) != 0
}

// A style is the parameter of a Select Graphic Rendition sequence.
type style string

const (
	bold   style = "1"
	faint  style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
	cyan   style = "36"
)

func (s stream) paint(st style, text string) string {
	if !s.color || text == "" {
		return text
	}
	return "\x1b[" + string(st) + "m" + text + "\x1b[0m"
}

// print writes whole lines to stdout. They have to be escaped already.
func (s *screen) print(lines string) {
	if err := s.write(s.out, lines); err != nil {
		s.fail(fmt.Errorf("the results cannot be written: %w", err))
	}
}

// printErr is print for stderr, whose errors cannot be reported.
func (s *screen) printErr(lines string) { _ = s.write(s.err, lines) }

func (s *screen) note(text string) { s.printLabeled(yellow, "inhaul:", text) }

func (s *screen) warn(text string) { s.printLabeled(yellow, "inhaul: warning:", inFlags(text)) }

func (s *screen) printError(err error) {
	for line := range strings.SplitSeq(err.Error(), "\n") {
		s.printLabeled(red, "inhaul:", inFlags(line))
	}
}

func (s *screen) printLabeled(st style, label, text string) {
	s.printErr(s.err.paint(st, label) + " " + oneLine(text) + "\n")
}

func (s *screen) write(to stream, text string) error {
	if text == "" {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if to.terminal {
		s.eraseStatus() // the next setStatus brings it back
	}
	_, err := to.file.WriteString(text)
	return err
}

const (
	eraseBelow = "\r\x1b[J"
	wrapOff    = "\x1b[?7l"
	wrapOn     = "\x1b[?7h"
)

// setStatus shows lines on stderr, which has to be a terminal. The cursor rests
// at their start and no mode stays changed, so that neither a resize nor the death
// of the program leaves the terminal in a mess.
func (s *screen) setStatus(lines []string) {
	status := eraseBelow + wrapOff + strings.Join(lines, "\n") + wrapOn + "\r"
	if len(lines) > 1 {
		status += fmt.Sprintf("\x1b[%dA", len(lines)-1)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.ended && (!s.drawn || status != s.status) {
		_, _ = s.err.file.WriteString(status)
		s.status, s.drawn = status, true
	}
}

// endStatus erases the status for good.
func (s *screen) endStatus() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.eraseStatus()
	s.status, s.ended = "", true
}

// eraseStatus clears the place of the status, if there is one. It does so even while that
// is not drawn, as the terminal echoes keys such as ^C there. The caller holds s.mu.
func (s *screen) eraseStatus() {
	if s.status != "" {
		_, _ = s.err.file.WriteString(eraseBelow)
	}
	s.drawn = false
}

// Write writes whole lines to stderr, for a logger.
func (s *screen) Write(p []byte) (int, error) { return len(p), s.write(s.err, string(p)) }
