package hostfs

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"

	"github.com/inhaul/inhaul/internal/text/hosttext"
)

// An Answer is the outcome of one step of a request.
type Answer struct {
	Output []byte
	Err    error // a [syscall.Errno], if the host's words name one
}

// steps returns how many answers r gets, if none is a failure.
func (r Request) steps() int {
	switch r.Verb {
	case List:
		return len(r.Operands)
	case Open, Blocks:
		return 2
	default:
		return 1
	}
}

// ParseAnswers reads all that r's command printed. It returns an answer for each of
// r's steps: those that a failure kept from happening repeat the failure.
func (r Request) ParseAnswers(output []byte) ([]Answer, error) {
	var answers []Answer
	for rest := output; len(answers) < r.steps(); {
		body, after, _ := bytes.Cut(rest, []byte(r.nonce))
		outcome, after, complete := bytes.Cut(after, []byte(r.nonce))
		complaint, failed := strings.CutPrefix(string(outcome), "1 ")
		if !complete || !failed && complaint != "0 " {
			return nil, fmt.Errorf("the host's answer to %q is incomplete", r.Verb)
		}
		a := Answer{Output: body}
		if failed {
			a = Answer{Err: r.cause(complaint)}
		}
		answers, rest = append(answers, a), after
		for failed && r.Verb != List && len(answers) < r.steps() {
			answers = append(answers, a)
		}
	}
	return answers, nil
}

// FormatAnswer returns a as the script would print it.
func (r Request) FormatAnswer(a Answer) string {
	if a.Err == nil {
		return string(a.Output) + r.nonce + "0 " + r.nonce
	}
	complaint := a.Err.Error()
	for _, known := range causes() {
		if errors.Is(known.errno, a.Err) || errors.Is(a.Err, known.errno) {
			complaint = known.text
			break
		}
	}
	return r.nonce + "1 " + complaint + r.nonce
}

type cause struct {
	text  string
	errno syscall.Errno
}

// causes lists how the messages of glibc, musl and the BSDs end.
func causes() []cause {
	return []cause{
		{"no such file or directory", syscall.ENOENT}, {"file exists", syscall.EEXIST},
		{"permission denied", syscall.EACCES}, {"operation not permitted", syscall.EPERM},
		{"not a directory", syscall.ENOTDIR}, {"is a directory", syscall.EISDIR}, {"directory not empty", syscall.ENOTEMPTY},
		{"levels of symbolic links", syscall.ELOOP}, {"symbolic link loop", syscall.ELOOP}, {"name too long", syscall.ENAMETOOLONG},
		{"invalid argument", syscall.EINVAL}, {"cross-device link", syscall.EXDEV}, {"resource busy", syscall.EBUSY},
		{"read-only file system", syscall.EROFS}, {"no space left on device", syscall.ENOSPC}, {"quota exceeded", syscall.EDQUOT},
	}
}

// cause returns the error that the first telling line of a complaint stands for.
func (r Request) cause(complaint string) error {
	text := complaint
	for _, operand := range r.Operands {
		if strings.Contains(operand, "\n") { // a line of a name is not a message
			text = strings.ReplaceAll(text, operand, "")
		}
	}
	for line := range strings.Lines(text) {
		line = strings.ToLower(strings.TrimRight(line, "]\r\n ")) // ksh93 puts the cause in brackets
		for _, known := range causes() {
			if strings.HasSuffix(line, known.text) {
				return known.errno
			}
		}
	}
	if complaint == "" {
		return errors.New("failed, and the host did not say why")
	}
	return errors.New(hosttext.Excerpt(complaint, 300))
}

// Absent reports whether err says that nothing is at a path.
func Absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}
