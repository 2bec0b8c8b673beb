package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/inhaul/inhaul/transport"
)

// diffBatch is about how much is read at a time to make diffs.
const diffBatch = 4 << 20

// What stands in place of a diff.
const (
	diffNotText    = "no diff: the file is not text\n"
	diffTooLarge   = "no diff: the file is too large\n"
	diffUnreadable = "no diff: the file cannot be read\n"
	diffsTooLong   = "no diff: the diffs are too long\n"
)

// A prefix keeps enough of what is written to it for a diff, or to show that it is too large.
type prefix struct{ strings.Builder }

func (p *prefix) Write(data []byte) (int, error) {
	p.Builder.Write(data[:min(len(data), transport.MaxDiffFile+1-p.Len())])
	return len(data), nil
}

// keepHead returns a reader that keeps the start of r for a diff, as r can be read only once.
func (c *copier) keepHead(r io.Reader) io.Reader {
	if !c.diff {
		return r
	}
	c.head = new(prefix)
	return io.TeeReader(r, c.head)
}

// makeDiffs gives a diff to each file that is created, replaced or deleted.
func (c *copier) makeDiffs(ctx context.Context) error {
	if !c.diff {
		return nil
	}
	files := slices.Concat(c.filter((*item).needsContent), filter(c.extraneous, func(it *item) bool { return it.old.isFile() }))
	slices.SortFunc(files, func(a, b *item) int { return strings.Compare(a.path, b.path) })
	room := transport.MaxDiffTotal
	var batch []*item
	var size int64
	for i, it := range files {
		switch {
		case max(it.newSize(), it.oldSize()) > transport.MaxDiffFile:
			it.diff = diffTooLarge
		case room < 0:
			it.diff = diffsTooLong
		default:
			batch, size = append(batch, it), size+it.newSize()+it.oldSize()
		}
		if size < diffBatch && i < len(files)-1 {
			continue
		}
		if err := c.diffFiles(ctx, batch, &room); err != nil {
			return err
		}
		batch, size = nil, 0
	}
	return nil
}

func (it *item) newSize() int64 { return cmp.Or(it.Size, it.read) }

func (it *item) oldSize() int64 {
	if it.old.isFile() {
		return it.old.Size
	}
	return 0
}

// diffFiles makes the diffs of files, and takes their lengths from room.
func (c *copier) diffFiles(ctx context.Context, files []*item, room *int) error {
	before, err := readTexts(ctx, c.dst, mapSlice(files, func(it *item) Span { return Span{Path: it.to, Length: it.oldSize()} }))
	if err != nil {
		return err
	}
	var after []*string
	if c.head != nil {
		after = []*string{new(c.head.String())}
	} else if after, err = readTexts(ctx, c.src, mapSlice(files, func(it *item) Span { return Span{Path: it.from, Length: it.newSize()} })); err != nil {
		return err
	}
	for i, it := range files {
		switch {
		case before[i] == nil || after[i] == nil:
			it.diff = diffUnreadable
		case !isText(*before[i]) || !isText(*after[i]):
			it.diff = diffNotText
		case *room < 0:
			it.diff = diffsTooLong
		default:
			it.diff = udiff.Unified(label("a", it.path, it.old.isFile()), label("b", it.path, it.Exists), *before[i], *after[i])
			*room -= len(it.diff)
			if *room < 0 {
				it.diff = diffsTooLong
			}
		}
	}
	return nil
}

// readTexts returns the content of each span, or nil for one that may not be read.
func readTexts(ctx context.Context, s Store, spans []Span) ([]*string, error) {
	texts := make([]*string, len(spans))
	var wanted []int
	for i, span := range spans {
		texts[i] = new("")
		if span.Length > 0 {
			wanted = append(wanted, i)
		}
	}
	read := func(wanted ...int) error {
		return s.Read(ctx, mapSlice(wanted, func(i int) Span { return spans[i] }), func(k int, r io.Reader) error {
			text, err := io.ReadAll(r)
			texts[wanted[k]] = new(string(text))
			return err
		})
	}
	if err := read(wanted...); !errors.Is(err, fs.ErrPermission) {
		return texts, err
	}
	for _, i := range wanted {
		if err := read(i); errors.Is(err, fs.ErrPermission) {
			texts[i] = nil
		} else if err != nil {
			return nil, err
		}
	}
	return texts, nil
}

func isText(content string) bool {
	return utf8.ValidString(content) && !strings.Contains(content, "\x00")
}

// label names one side of a diff as git does, with quotes if the name has odd characters.
func label(side, path string, exists bool) string {
	if !exists {
		return "/dev/null"
	}
	name := fmt.Sprint(side, "/", path)
	if quoted := strconv.Quote(name); quoted != `"`+name+`"` {
		return quoted
	}
	return name
}
