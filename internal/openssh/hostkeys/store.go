package hostkeys

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/internal/openssh/sshpattern"
)

// A Cache holds the files that its stores have read, so that hosts with
// different lists of files share them. The zero value is ready. It keeps no
// descriptor or goroutine, and is safe for concurrent use.
type Cache struct {
	mu    sync.Mutex
	files map[fileKey]*file
}

// Options describe a [Store].
type Options struct {
	// Files are known_hosts files. A missing one is empty. Accept adds to the first.
	Files []string
	// RevokedKeys are KRLs, or files of public keys, one a line, as for RevokedHostKeys.
	// If one is missing or damaged, every host is refused.
	RevokedKeys []string
	// Command, if set, returns further known_hosts lines for a name, as KnownHostsCommand
	// does. Its key is nil when only the algorithms are being ordered.
	Command func(name string, key ssh.PublicKey) (string, error)
	// Hash makes Accept write hashed names.
	Hash bool
	// MinRSABits is as RequiredRSASize. It is never less than 1024.
	MinRSABits int
	// CAAlgorithms are the signatures that an authority may use. Nil means all but those with SHA-1.
	CAAlgorithms []string
}

// A Store answers for one list of files. It is safe for concurrent use.
//
// Its methods take the name that was dialed and the port. For a HostKeyAlias,
// which is looked up without a port, pass the alias and 0.
type Store struct {
	opts    Options
	files   []*file
	revoked []*file
}

// Store returns a store over the cache. It reads nothing yet, and is cheap enough to make for each dial.
func (c *Cache) Store(opts Options) *Store {
	s := &Store{opts: opts}
	for _, path := range opts.Files {
		s.files = append(s.files, c.file(fileKey{path: path}))
	}
	for _, path := range opts.RevokedKeys {
		s.revoked = append(s.revoked, c.file(fileKey{path: path, keysOnly: true}))
	}
	return s
}

func (c *Cache) file(key fileKey) *file {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.files == nil {
		c.files = map[fileKey]*file{}
	}
	if c.files[key] == nil {
		c.files[key] = &file{fileKey: key, adding: make(chan struct{}, 1), hashedHere: map[string]string{}}
	}
	return c.files[key]
}

// entryName returns the name under which a host is filed.
func entryName(host string, port int) string {
	host = sshpattern.Lower(host)
	if port == 0 || port == 22 {
		return host
	}
	return "[" + host + "]:" + strconv.Itoa(port)
}

// hostEntries are the files' entries for one name.
type hostEntries struct {
	keys, authorities, revoked []*entry
	krls                       []*entry
	skipped                    []string
	denied                     error // a file that this user may not read
}

func (s *Store) lookup(name string, key ssh.PublicKey) (hostEntries, error) {
	var k hostEntries
	var elsewhere []string
	for _, f := range slices.Concat(s.files, s.revoked) {
		entries, bad, err := f.lookup(name)
		if errors.Is(err, fs.ErrPermission) && !f.keysOnly {
			k.denied = err // ssh skips such a file too
		} else if err != nil {
			return hostEntries{}, fmt.Errorf("read host keys: %w", err)
		}
		own := k.add(entries)
		if f.keysOnly && len(own)+len(bad) > 0 {
			return hostEntries{}, fmt.Errorf("read revoked host keys: %s", slices.Concat(bad, own)[0])
		}
		k.skipped, elsewhere = append(k.skipped, own...), append(elsewhere, bad...)
	}
	if s.opts.Command != nil {
		text, err := s.opts.Command(name, key)
		if err != nil {
			return hostEntries{}, err
		}
		x := newIndex()
		x.add(&file{fileKey: fileKey{path: commandSource}}, text)
		matching := slices.DeleteFunc(x.unnamed, func(e *entry) bool { return !e.matches(name) })
		own := k.add(slices.Concat(x.byName[name], matching))
		k.skipped = slices.Concat(k.skipped, own, x.bad)
	}
	k.skipped = append(k.skipped, elsewhere...)
	return k, nil
}

// commandSource stands for a file's name in messages about the lines of Options.Command.
const commandSource = "KnownHostsCommand"

// add sorts entries by their markers, and returns those whose keys do not parse.
func (k *hostEntries) add(entries []*entry) (bad []string) {
	for _, e := range entries {
		if e.krl != nil {
			k.krls = append(k.krls, e)
			continue
		}
		_, err := e.publicKey()
		switch {
		case err != nil:
			bad = append(bad, describeLine(e.file, e.line, err))
		case e.marker == markRevoked:
			k.revoked = append(k.revoked, e)
		case e.marker == markAuthority:
			k.authorities = append(k.authorities, e)
		default:
			k.keys = append(k.keys, e)
		}
	}
	return bad
}

// Algorithms returns allowed, a list for ssh.ClientConfig.HostKeyAlgorithms, with
// those first that the host's known keys and authorities can verify. Otherwise a
// host known by one key might show another, and seem to have changed.
// The rest stay on offer, so that a real change is reported as one.
func (s *Store) Algorithms(host string, port int, allowed []string) ([]string, error) {
	name := entryName(host, port)
	k, err := s.lookup(name, nil)
	if bare := entryName(host, 0); err == nil && bare != name && len(k.keys)+len(k.authorities) == 0 {
		k, err = s.lookup(bare, nil)
	}
	if err != nil {
		return nil, err
	}
	rank := func(algorithm string) int {
		known := slices.ContainsFunc(k.keys, func(e *entry) bool { return e.key.Type() == keyTypeOf(algorithm) })
		cert := isCertAlgorithm(algorithm)
		vouched := cert && len(k.authorities) > 0
		return slices.Index([]bool{vouched && known, vouched, known && !cert, known, !cert, true}, true)
	}
	ordered := slices.Clone(allowed)
	slices.SortStableFunc(ordered, func(a, b string) int { return rank(a) - rank(b) })
	return ordered, nil
}
