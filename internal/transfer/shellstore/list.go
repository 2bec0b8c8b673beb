package shellstore

import (
	"context"
	"errors"
	"io/fs"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/inhaul/inhaul/internal/transfer"
	"github.com/inhaul/inhaul/transport"
)

var errNoStat = &transport.Error{Kind: transport.ErrProtocol, Err: errors.New("the host has neither SFTP nor stat")}

// Stat implements [transfer.Store].
func (s *Store) Stat(ctx context.Context, paths []string, follow bool) ([]transfer.Entry, error) {
	if !s.canStat {
		return nil, errNoStat
	}
	function := "try stat_paths"
	if follow {
		function = "try stat_targets"
	}
	calls := batches(function, paths, "")
	if err := s.askAll(ctx, calls); err != nil {
		return nil, err
	}
	entries := make([]transfer.Entry, 0, len(paths))
	for _, b := range calls {
		records, err := parseListing(string(b.output), s.agent.separator)
		if err != nil {
			return nil, err
		}
		found := make(map[string]transfer.Entry, len(records))
		for _, e := range records {
			found[e.Name] = e
		}
		var missing []string
		for _, path := range b.paths {
			e := found[operand(path)]
			switch {
			case !e.Exists:
				missing = append(missing, path)
			case follow && e.Mode.Type() == fs.ModeSymlink: // the BSDs' stat -L describes a dangling link itself
				e = transfer.Entry{}
			}
			e.Name = ""
			entries = append(entries, e)
		}
		// A path is absent only if stat has said so.
		if b.countAbsent() < len(missing) {
			return nil, b.otherFailure("stat", missing)
		}
	}
	return entries, nil
}

// absentMessage matches a line in which stat says that a path does not exist.
var absentMessage = regexp.MustCompile(`(?m)^.*: (No such file or directory|Not a directory)\r?$\n?`)

func (c *call) countAbsent() int { return len(absentMessage.FindAllStringIndex(c.stderr, -1)) }

// otherFailure returns the error for what stat said besides that paths are absent.
func (c *call) otherFailure(op string, paths []string) error {
	c.stderr = absentMessage.ReplaceAllString(c.stderr, "")
	return c.failure(op, paths...)
}

// List implements [transfer.Store].
func (s *Store) List(ctx context.Context, dirs []string) ([][]transfer.Entry, error) {
	if !s.canStat {
		return nil, errNoStat
	}
	output := &limitedBuffer{limit: maxListing} // for all the calls together
	calls := batches("try list", dirs, "")
	for _, b := range calls {
		b.sink = output
	}
	if err := s.askAll(ctx, calls); err != nil {
		return nil, err
	}
	for _, b := range calls {
		switch {
		case b.status != "0" && b.status != "1":
			return nil, b.failure("list", b.paths...)
		case b.failed() && (b.countAbsent() == 0 || absentMessage.ReplaceAllString(b.stderr, "") != ""): // a file may go while it is listed
			return nil, b.otherFailure("list", b.paths)
		}
	}
	records, err := parseListing(string(output.data), s.agent.separator)
	if errors.Is(err, transfer.ErrTooMany) {
		return nil, &fs.PathError{Op: "list", Path: dirs[0], Err: err}
	}
	if err != nil {
		return nil, err
	}
	index := make(map[string]int, len(dirs))
	for i, dir := range dirs {
		index[operand(dir)+"/"] = i
	}
	lists := make([][]transfer.Entry, len(dirs))
	for _, e := range records {
		cut := strings.LastIndexByte(e.Name, '/') + 1
		i, ok := index[e.Name[:cut]]
		if !ok {
			return nil, malformed("a path in a listing", e.Name)
		}
		e.Name = strings.Clone(e.Name[cut:])
		lists[i] = append(lists[i], e)
	}
	return lists, nil
}

// parseListing reads what agent.sh's stat_paths prints, any number of times over. The
// name of each entry is its whole path.
func parseListing(output, separator string) ([]transfer.Entry, error) {
	var entries []transfer.Entry
	links := map[string]int{}
	before, rest, more := strings.Cut(output, separator)
	if before != "" {
		return nil, malformed("a listing", output)
	}
	for more {
		var record, target string
		record, rest, more = strings.Cut(rest, separator)
		if path, isLink := strings.CutPrefix(record, "link "); isLink {
			target, rest, more = strings.Cut(rest, separator)
			if i, ok := links[path]; ok {
				entries[i].Target = strings.Clone(target)
			}
			continue
		}
		e, ok := parseRecord(record)
		switch {
		case !ok:
			return nil, malformed("a file's description", record)
		case len(entries) == transfer.MaxEntries:
			return nil, transfer.ErrTooMany
		case e.Mode.Type() == fs.ModeSymlink:
			links[e.Name] = len(entries)
		}
		entries = append(entries, e)
	}
	return entries, nil
}

// parseRecord reads what stat prints for one file, in agent.sh's format.
func parseRecord(record string) (e transfer.Entry, ok bool) {
	numbers, path, _ := strings.Cut(record, "/")
	e.Name, ok = strings.CutSuffix(path, "/\n")
	fields := strings.SplitN(numbers, " ", 8)
	if !ok || len(fields) < 8 {
		return transfer.Entry{}, false
	}
	var mode, modTime int64
	var errs [6]error
	mode, errs[0] = strconv.ParseInt(fields[0], 16, 64)
	e.Size, errs[1] = strconv.ParseInt(fields[1], 10, 64)
	modTime, errs[2] = strconv.ParseInt(fields[2], 10, 64)
	e.Owner.UID, errs[3] = strconv.Atoi(fields[3])
	e.Owner.GID, errs[4] = strconv.Atoi(fields[4])
	e.Inode, errs[5] = strconv.ParseUint(fields[6], 10, 64)
	if errors.Join(errs[:]...) != nil {
		return transfer.Entry{}, false
	}
	e.Exists, e.Mode, e.ModTime = true, fileMode(mode), time.Unix(modTime, 0)
	e.Device, _ = strconv.ParseUint(strings.TrimPrefix(fields[5], "-"), 10, 64) // negative on macOS for some file systems
	if _, fraction, _ := strings.Cut(fields[7], "."); strings.IndexAny(strings.TrimLeft(fraction, "0"), "123456789") == 0 {
		e.ChangeTime = strings.Clone(fields[7])
	}
	return e, true
}
