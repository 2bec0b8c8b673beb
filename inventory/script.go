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

// isProgram reports whether an executable file, read with this outcome, is a
// script or a binary. Plain inventories are often executable by accident.
func isProgram(data []byte, readErr error) bool {
	if readErr != nil {
		return errors.Is(readErr, textfile.ErrTooLarge) || errors.Is(readErr, fs.ErrPermission)
	}
	_, err := textfile.Decode(data)
	return err != nil || bytes.HasPrefix(data, []byte("#!"))
}

func (l *loader) runScript(ctx context.Context) error {
	if l.config.untrusted {
		return fmt.Errorf("an inventory script is %w", ErrUntrusted)
	}
	if l.config.fsys != nil {
		return errors.New("an inventory script cannot be run from an fs.FS")
	}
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

// output runs the current source. If ctx ends, so does its whole process tree.
func (l *loader) output(ctx context.Context, args ...string) (string, error) {
	res, err := proctree.Output(ctx, exec.Command(l.origin, args...), maxFileSize)
	stderr := bytes.TrimSpace(res.Stderr)
	detail := ""
	if len(stderr) > 0 {
		detail = fmt.Sprintf(": %q", stderr[max(len(stderr)-maxStderr, 0):])
	}
	switch {
	case errors.Is(err, proctree.ErrOutputLimit):
		return "", fmt.Errorf("the script printed more than %d bytes", maxFileSize)
	case errors.Is(err, fs.ErrNotExist):
		return "", errors.New("the script's interpreter does not exist: check its #! line, and that its lines do not end in CRLF")
	case err != nil:
		return "", fmt.Errorf("%w%s", err, detail)
	case res.ExitCode != 0:
		return "", fmt.Errorf("the script exited with status %d%s", res.ExitCode, detail)
	case len(stderr) > 0:
		l.warn("the script wrote to standard error%s", detail)
	}
	return textfile.Decode(res.Stdout)
}
