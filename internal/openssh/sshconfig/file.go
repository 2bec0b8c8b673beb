package sshconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/inhaul/inhaul/internal/text/textfile"
)

const (
	maxIncludeDepth = 16
	maxFiles        = 100_000
	maxBytes        = 64 << 20
)

var errTooManyFiles = fmt.Errorf("more than %d files are included", maxFiles)

// A file is a parsed ssh_config file.
type file struct {
	blocks     []block
	index      *blockIndex
	wantsFinal bool // it, or a file that it includes, has a Match final
}

// A block is a Host or Match line and the lines under it, or the top of a file.
type block struct {
	header   *directive // nil at the top of a file
	criteria []criterion
	lines    []line
}

// A line is a directive, or one path of an Include.
type line struct {
	*directive
	include *include
}

type include struct {
	files    []*file
	template string // a path with tokens, to be read when the host is known
	scope    scope
}

// A scope is how a file was reached.
type scope struct {
	system bool
	depth  int
}

type includeKey struct {
	pattern string
	scope   scope
}

// A reader reads files within one budget.
type reader struct {
	config       *Config
	files, bytes int
}

// readPrivate is read for a file that others must not be able to change,
// since it can run programs.
func (r *reader) readPrivate(path string, s scope) (*file, error) {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && !isPrivate(info) {
		return nil, fmt.Errorf("%s: bad owner or permissions: it must belong to this user or root, and not be writable by all", path)
	}
	return r.read(path, s)
}

func (r *reader) read(path string, s scope) (*file, error) {
	r.files++
	if r.files > maxFiles {
		return nil, errTooManyFiles
	}
	data, err := textfile.Read(path, maxBytes)
	if err != nil {
		return nil, err
	}
	r.bytes += len(data)
	if r.bytes > maxBytes {
		return nil, fmt.Errorf("%s: the files hold more than %d MiB in all", path, maxBytes>>20)
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return r.parse(path, text, s)
}

func (r *reader) parse(path, text string, s scope) (*file, error) {
	f := &file{blocks: []block{{}}}
	number := 0
	for text := range strings.Lines(text) {
		number++
		d, err := parseLine(text, Position{path, number})
		if d != nil && err == nil {
			err = r.add(f, d, s)
		}
		if err != nil {
			return nil, err
		}
	}
	f.index = indexBlocks(f.blocks)
	return f, nil
}

func (r *reader) add(f *file, d *directive, s scope) error {
	last := &f.blocks[len(f.blocks)-1]
	switch d.name {
	case "host":
		f.blocks = append(f.blocks, block{header: d})
	case "match":
		criteria, err := parseCriteria(d.args)
		if err != nil {
			return d.errorf("%w", err)
		}
		f.blocks = append(f.blocks, block{header: d, criteria: criteria})
		f.wantsFinal = f.wantsFinal || slices.ContainsFunc(criteria, criterion.asksForFinalPass)
	case "include":
		for _, path := range d.args {
			inc, err := r.include(path, scope{s.system, s.depth + 1})
			if err != nil {
				return locate(d, err)
			}
			last.lines = append(last.lines, line{d, inc})
			f.wantsFinal = f.wantsFinal || wantFinal(inc.files)
		}
	default:
		last.lines = append(last.lines, line{directive: d})
	}
	return nil
}

// locate gives err the position of d, unless err already names a line.
func locate(d *directive, err error) error {
	if _, located := errors.AsType[*Error](err); located {
		return err
	}
	return d.errorf("%w", err)
}

func wantFinal(files []*file) bool {
	return slices.ContainsFunc(files, func(f *file) bool { return f.wantsFinal })
}

func (r *reader) include(path string, s scope) (*include, error) {
	perHost := false
	pattern, err := expand(path, r.config.opts.LookupEnv, func(token byte) (string, error) {
		perHost = true
		return "", checkToken(token, allTokens)
	})
	if err != nil || perHost {
		return &include{template: path, scope: s}, err
	}
	files, err := r.readMatches(pattern, s)
	return &include{files: files}, err
}

// readMatches reads the files that an Include's pattern names, in sorted order.
func (r *reader) readMatches(pattern string, s scope) ([]*file, error) {
	dir, pattern, err := r.config.splitInclude(pattern, s)
	if err != nil {
		return nil, err
	}
	var files []*file
	for _, path := range glob(dir, pattern) {
		if s.depth > maxIncludeDepth {
			return nil, fmt.Errorf("files are included more than %d deep; does one include itself?", maxIncludeDepth)
		}
		if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || err == nil && info.IsDir() {
			continue
		}
		f, err := r.readPrivate(path, s)
		if err != nil {
			return nil, err
		}
		files = append(files, f)
	}
	return files, nil
}

// splitInclude splits an Include's path into a literal directory and a pattern within it.
func (c *Config) splitInclude(path string, s scope) (dir, pattern string, err error) {
	switch {
	case filepath.IsAbs(path):
		volume := filepath.VolumeName(path)
		return volume + string(filepath.Separator), path[len(volume):], nil
	case strings.HasPrefix(path, "~") && s.system:
		return "", "", errors.New("the system's files cannot include from a home directory")
	case strings.HasPrefix(path, "~"):
		dir, pattern, _ = strings.Cut(path, "/")
	case s.system:
		return c.opts.SystemDir, path, nil
	default:
		dir, pattern = "~/.ssh", path
	}
	dir, err = c.expandTilde(dir)
	return dir, pattern, err
}
