package hostfs

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"

	"github.com/inhaul/inhaul/internal/remote/errno"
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
			a = Answer{Err: errno.Cause(complaint, r.Operands...)}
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
	return r.nonce + "1 " + errno.Message(a.Err) + r.nonce
}

// Absent reports whether err says that nothing is at a path.
func Absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}
