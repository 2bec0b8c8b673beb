package main

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/inhaul/inhaul/inventory"
)

// interruptible calls open, which may wait on a pipe for ever, until ctx ends.
// The program is then about to exit, so nothing is lost by leaving it behind.
func interruptible[T any](ctx context.Context, open func() (T, error)) (T, error) {
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = open()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		var zero T
		return zero, context.Cause(ctx)
	}
}

// readSecret returns the first line of a file, or nothing if name is empty.
func readSecret(ctx context.Context, flag, name string) (inventory.Secret, error) {
	if name == "" {
		return inventory.Secret{}, nil
	}
	line, err := interruptible(ctx, func() (string, error) {
		f, err := os.Open(name)
		if err != nil {
			return "", err
		}
		defer f.Close()
		lines := bufio.NewScanner(f)
		lines.Scan()
		return lines.Text(), lines.Err()
	})
	if err == nil && line == "" {
		err = fmt.Errorf("the first line of %s is empty", name)
	}
	if err != nil {
		return inventory.Secret{}, fmt.Errorf("%s: %w", flag, err)
	}
	return inventory.NewSecret(line), nil
}

// An input gives each host all of the --stdin file. A nil input gives nothing.
type input struct {
	file       *os.File
	start, end int64
	stream     *io.PipeReader // set if one host reads file as it comes
	temporary  bool
}

// openStdin opens the --stdin file, if there is one, and adds its digest to the journal key.
func (a *app) openStdin(ctx context.Context) (*input, error) {
	if a.stdin == "" {
		if !a.noStdin && a.stdinReaders() == nil && stdinIsRedirected() {
			a.screen.warn("the hosts do not get inhaul's standard input: add --stdin - to send it, or -n to silence this warning")
		}
		return nil, nil
	}
	digest := sha256.New()
	in, err := interruptible(ctx, func() (*input, error) {
		in, err := openInput(a.stdin, len(a.hosts) == 1 && a.journal == "")
		if err == nil && a.journal != "" {
			_, err = io.Copy(digest, in.reader())
		}
		return in, err
	})
	if err != nil {
		return nil, fmt.Errorf("--stdin: %w", err)
	}
	a.journalKey = append(a.journalKey, fmt.Sprintf("%x", digest.Sum(nil)))
	return in, nil
}

// stdinIsRedirected reports whether standard input is a pipe or a file.
func stdinIsRedirected() bool {
	info, err := os.Stdin.Stat()
	return err == nil && (info.Mode().IsRegular() || info.Mode()&os.ModeNamedPipe != 0)
}

// openInput opens name. A pipe that is to be read more than once is first
// copied, to its end, into a private file.
func openInput(name string, readOnce bool) (*input, error) {
	f := os.Stdin
	if name != "-" {
		var err error
		if f, err = os.Open(name); err != nil {
			return nil, err
		}
	}
	info, err := f.Stat()
	switch {
	case err != nil:
		return nil, errors.Join(err, f.Close())
	case info.IsDir():
		return nil, errors.Join(fmt.Errorf("%s is a directory", name), f.Close())
	case readOnce:
		// A read of a terminal or an inherited pipe cannot be interrupted; one of an io.Pipe can.
		r, w := io.Pipe()
		go func() {
			_, err := io.Copy(w, f)
			w.CloseWithError(err)
		}()
		return &input{file: f, stream: r}, nil
	case info.Mode().IsRegular() && info.Size() > 0: // files in /proc claim to be empty
		start, err := f.Seek(0, io.SeekCurrent)
		return &input{file: f, start: start, end: info.Size()}, err
	}
	defer f.Close()
	spool, err := os.CreateTemp("", "inhaul-stdin-")
	if err != nil {
		return nil, err
	}
	// Windows cannot remove an open file: there it goes in close.
	in := &input{file: spool, temporary: os.Remove(spool.Name()) != nil}
	if in.end, err = io.Copy(spool, f); err != nil {
		in.close()
		return nil, err
	}
	return in, nil
}

func (in *input) reader() io.Reader {
	switch {
	case in == nil:
		return nil
	case in.stream != nil:
		return in.stream
	}
	return io.NewSectionReader(in.file, in.start, in.end-in.start)
}

func (in *input) close() {
	if in == nil {
		return
	}
	if in.stream != nil {
		_ = in.stream.Close()
		return
	}
	_ = in.file.Close()
	if in.temporary {
		_ = os.Remove(in.file.Name())
	}
}
