package inventory

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"strings"

	"github.com/inhaul/inhaul/internal/ansible/vardata"
	"github.com/inhaul/inhaul/internal/proctree"
	"github.com/inhaul/inhaul/internal/text/textfile"
)

// maxStderr is how much of the end of a script's standard error is quoted.
const maxStderr = 1000

// isProgram reports whether a file, read with this outcome, is an executable
// script or binary. Plain files are often executable by accident.
func isProgram(info fs.FileInfo, data []byte, readErr error) bool {
	if info.Mode()&0o111 == 0 {
		return false
	}
	if readErr != nil {
		return errors.Is(readErr, textfile.ErrTooLarge) || errors.Is(readErr, fs.ErrPermission)
	}
	_, err := textfile.Decode(data)
	return err != nil || bytes.HasPrefix(data, []byte("#!"))
}

func (l *loader) runScript(ctx context.Context) error {
	script := l.at.file
	text, err := l.output(ctx, "--list")
	if err != nil {
		return err
	}
	l.at.file += " --list" // lines are now those of the output
	v, err := vardata.JSON(text)
	if err != nil {
		return err
	}
	top, ok := v.(*vardata.Map)
	if !ok {
		return fmt.Errorf("the script printed %s, not a mapping of groups", vardata.Kind(v))
	}
	return l.readListing(top, func(host string) (any, error) {
		l.at.file = fmt.Sprintf("%s --host %q", script, host)
		text, err := l.output(ctx, "--host", host)
		if err != nil || strings.TrimSpace(text) == "" {
			return new(vardata.Map), err
		}
		return vardata.JSON(text)
	})
}

// output runs the current source, and returns what it prints.
func (l *loader) output(ctx context.Context, args ...string) (string, error) {
	text, stderr, err := l.config.runProgram(ctx, l.origin, args...)
	if stderr != "" {
		l.warn("the script wrote to standard error%s", stderr)
	}
	return text, err
}

// runProgram returns what a program prints, and the end of its standard error as
// the last part of a message. If ctx ends, so does its whole process tree.
func (c *config) runProgram(ctx context.Context, file string, args ...string) (stdout, stderr string, err error) {
	if c.untrusted {
		return "", "", fmt.Errorf("running a script is %w", ErrUntrusted)
	}
	if c.fsys != nil {
		return "", "", errors.New("a script cannot be run from an fs.FS")
	}
	res, err := proctree.Output(ctx, exec.Command(c.absolute(file), args...), maxFileSize)
	if tail := bytes.TrimSpace(res.Stderr); len(tail) > 0 {
		stderr = fmt.Sprintf(": %q", tail[max(len(tail)-maxStderr, 0):])
	}
	switch {
	case errors.Is(err, proctree.ErrOutputLimit):
		return "", "", fmt.Errorf("the script printed more than %d bytes", maxFileSize)
	case errors.Is(err, fs.ErrNotExist):
		return "", "", errors.New("the script's interpreter does not exist: check its #! line, and that its lines do not end in CRLF")
	case err != nil:
		return "", "", fmt.Errorf("%w%s", err, stderr)
	case res.ExitCode != 0:
		return "", "", fmt.Errorf("the script exited with status %d%s", res.ExitCode, stderr)
	}
	stdout, err = textfile.Decode(res.Stdout)
	return stdout, stderr, err
}
