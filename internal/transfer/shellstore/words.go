package shellstore

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/inhaul/inhaul/internal/remote/shell"
	"github.com/inhaul/inhaul/internal/text/hosttext"
	"github.com/inhaul/inhaul/internal/transfer"
	"github.com/inhaul/inhaul/transport"
)

// maxLine is about how long a call may be, well within any system's limit on arguments.
const maxLine = 32 << 10

// word returns s as one word on one line.
func word(s string) string { return strings.ReplaceAll(shell.Quote(s), "\n", `'"$nl"'`) }

// pathWord is word for a path, which no program may take for an option.
func pathWord(path string) string {
	if !strings.HasPrefix(path, "/") {
		path = "./" + path
	}
	return word(path)
}

// lines returns calls that each run "before WORD… after" on some of words, and
// how many of them each has.
func lines(before string, words []string, after string) (calls []*call, counts []int) {
	for len(words) > 0 {
		n, size := 0, 0
		for ; n < len(words) && size < maxLine; n++ {
			size += len(words[n]) + 1
		}
		calls, counts = append(calls, &call{line: before + " " + strings.Join(words[:n], " ") + " " + after}), append(counts, n)
		words = words[n:]
	}
	return calls, counts
}

// cause returns the error that a program's stderr stands for.
func cause(stderr string) error {
	for line := range strings.Lines(stderr) {
		line = strings.ToLower(strings.TrimSpace(line))
		for _, known := range []struct {
			text string
			err  error
		}{
			{"permission denied", fs.ErrPermission}, {"operation not permitted", fs.ErrPermission},
			{"no such file or directory", fs.ErrNotExist}, {"no such file", fs.ErrNotExist}, {"directory nonexistent", fs.ErrNotExist},
			{"no space left on device", syscall.ENOSPC}, {"quota exceeded", syscall.EDQUOT}, {"read-only file system", syscall.EROFS},
			{"not a directory", syscall.ENOTDIR}, {"is a directory", syscall.EISDIR}, {"file exists", fs.ErrExist},
			{"name too long", syscall.ENAMETOOLONG},
		} {
			if strings.HasSuffix(line, known.text) {
				return known.err
			}
		}
	}
	if stderr == "" {
		return errors.New("failed")
	}
	return errors.New(hosttext.Excerpt(stderr, 300))
}

// failure returns the error for a call that failed on one of paths.
func (c *call) failure(op string, paths ...string) error {
	blamed := paths[0]
	for _, path := range paths {
		if strings.Contains(c.stderr, path) && (len(path) > len(blamed) || !strings.Contains(c.stderr, blamed)) {
			blamed = path
		}
	}
	return &fs.PathError{Op: op, Path: blamed, Err: cause(c.stderr)}
}

func malformed(what string, output []byte) error {
	return &transport.Error{Kind: transport.ErrProtocol, Err: fmt.Errorf("the host's shell gave %.100q as %s", output, what)}
}

// parseEntries reads what agent.sh's describe prints, any number of times over.
func parseEntries(output []byte) ([]transfer.Entry, error) {
	var entries []transfer.Entry
	for rest := string(output); rest != ""; {
		var numbers string
		var ok bool
		if numbers, rest, ok = strings.Cut(rest, "\x00"); !ok || numbers == "" {
			return nil, malformed("a listing", output)
		}
		for line := range strings.Lines(numbers) {
			e, valid := parseNumbers(line)
			e.Name, rest, _ = strings.Cut(rest, "\x00")
			e.Target, rest, ok = strings.Cut(rest, "\x00")
			if !valid || !ok {
				return nil, malformed("a listing", output)
			}
			e.Target = strings.TrimSuffix(e.Target, "\n")
			if entries = append(entries, e); len(entries) > transfer.MaxEntries {
				return nil, transfer.ErrTooMany
			}
		}
		if rest, ok = strings.CutPrefix(rest, "\x00"); !ok {
			return nil, malformed("a listing", output)
		}
	}
	return entries, nil
}

func parseNumbers(line string) (transfer.Entry, bool) {
	var n [5]int64
	fields := strings.Fields(line)
	if len(fields) != len(n) {
		return transfer.Entry{}, false
	}
	for i, field := range fields {
		var err error
		if n[i], err = strconv.ParseInt(field, 0, 64); err != nil {
			return transfer.Entry{}, false
		}
	}
	return transfer.Entry{
		Exists: true, Mode: fileMode(n[0]), Size: n[1], ModTime: time.Unix(n[2], 0),
		Owner: transfer.Owner{UID: int(n[3]), GID: int(n[4])},
	}, true
}

// specialBits returns setuid, setgid and sticky, as Go and as POSIX write them.
func specialBits() map[fs.FileMode]int64 {
	return map[fs.FileMode]int64{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000}
}

func fileMode(raw int64) fs.FileMode {
	mode := fs.FileMode(raw & 0o777)
	for bit, posix := range specialBits() {
		if raw&posix != 0 {
			mode |= bit
		}
	}
	switch raw >> 12 {
	case 0o10:
		return mode
	case 0o04:
		return mode | fs.ModeDir
	case 0o12:
		return mode | fs.ModeSymlink
	case 0o01:
		return mode | fs.ModeNamedPipe
	case 0o02, 0o06:
		return mode | fs.ModeDevice
	case 0o14:
		return mode | fs.ModeSocket
	}
	return mode | fs.ModeIrregular
}

// octal returns mode for chmod.
func octal(mode fs.FileMode) string {
	raw := int64(mode.Perm())
	for bit, posix := range specialBits() {
		if mode&bit != 0 {
			raw |= posix
		}
	}
	return fmt.Sprintf("%04o", raw)
}
