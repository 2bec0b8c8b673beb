package hostkeys

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
	"unicode"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/inhaul/inhaul/internal/filelock"
)

// lockWait bounds the wait for other writers, each of which needs about a millisecond.
const lockWait = 10 * time.Second

// Accept is [Store.Check], except that the key of an unknown host is added to
// the first file and accepted; if it cannot be added, that is an error.
// Of several goroutines or processes that meet different keys for one host, one
// wins and the others get [ErrChanged]. The wait for them ends with ctx, or after 10 s.
func (s *Store) Accept(ctx context.Context, host string, port int, key ssh.PublicKey) error {
	k, err := s.check(host, port, key)
	// A file that cannot be read may know the host by another key.
	if !errors.Is(err, ErrUnknown) || k.denied != nil || len(s.files) == 0 {
		return err
	}
	f := s.files[0]
	if isNullDevice(f.path) {
		return nil
	}
	if !isLiteralName(host) {
		return fmt.Errorf("add host key: %q would not be read back as one host name", host)
	}

	ctx, cancel := context.WithTimeoutCause(ctx, lockWait, fmt.Errorf("the file stayed locked for %v", lockWait))
	defer cancel()
	w, unlock, err := f.lock(ctx)
	if err != nil {
		return fmt.Errorf("add host key to %s: %w", f.path, err)
	}
	defer unlock()
	k, err = s.check(host, port, key)
	if !errors.Is(err, ErrUnknown) || k.denied != nil {
		return err
	}
	if err := f.append(w, entryName(host, port), plainKey(key), s.opts.Hash); err != nil {
		return fmt.Errorf("add host key to %s: %w", f.path, err)
	}
	return nil
}

func isNullDevice(path string) bool {
	info, err := os.Stat(path)
	null, nullErr := os.Stat(os.DevNull)
	return err == nil && nullErr == nil && os.SameFile(info, null)
}

func isLiteralName(host string) bool {
	special := func(r rune) bool {
		return unicode.IsSpace(r) || !unicode.IsPrint(r) || strings.ContainsRune(",*?!|#@[]", r)
	}
	return host != "" && !strings.ContainsFunc(host, special)
}

// lock opens the file for appending and keeps other writers out until unlock.
func (f *file) lock(ctx context.Context) (w *os.File, unlock func(), err error) {
	select {
	case f.adding <- struct{}{}:
	case <-ctx.Done():
		return nil, nil, context.Cause(ctx)
	}
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, 10*time.Millisecond) {
		w, err = openLocked(f.path)
		if w != nil {
			return w, func() { filelock.Release(w); _ = w.Close(); <-f.adding }, nil
		}
		if err == nil {
			time.Sleep(pause)
			err = context.Cause(ctx)
		}
		if err != nil {
			<-f.adding
			return nil, nil, err
		}
	}
}

// openLocked returns no file and no error if it is worth trying again.
func openLocked(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	w, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return nil, err
	}
	if filelock.Try(w) {
		// ssh-keygen -R replaces the file, and a lock on the old one excludes nobody.
		opened, err := w.Stat()
		current, currentErr := os.Stat(path)
		if err == nil && currentErr == nil && os.SameFile(opened, current) {
			return w, nil
		}
		filelock.Release(w)
	}
	return nil, w.Close()
}

// append writes one whole line, or nothing. The index must be current.
func (f *file) append(w *os.File, name string, key ssh.PublicKey, hash bool) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.utf16 {
		return errors.New("the file is UTF-16; save it as UTF-8")
	}
	if hash {
		hashed := knownhosts.HashHostname(name)
		f.hashedHere[hashed], name = name, hashed
	}
	line := name + " " + string(ssh.MarshalAuthorizedKey(key))
	if f.lacksNewline() {
		line = "\n" + line
	}
	n, err := w.WriteString(line)
	if err != nil && n > 0 {
		if info, statErr := w.Stat(); statErr == nil {
			_ = w.Truncate(info.Size() - int64(n)) // if this fails too, the next line starts afresh
		}
	}
	return err
}
