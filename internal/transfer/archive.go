package transfer

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// minPacked is the fewest files for which an archive is worth its processes.
	minPacked = 8
	// smallFile is the size up to which a file costs more than its bytes do.
	smallFile = 1 << 20
	// These bound one archive, and so the room that it takes on the host and what a fault repeats.
	maxArchiveBytes = 32 << 20
	maxArchiveFiles = 4096
)

// An Unpacker is a Store that takes many small files faster as one tar archive.
type Unpacker interface {
	// CanUnpack reports whether Unpack may work, and whether it takes gzip.
	CanUnpack() (tar, gzip bool)
	// Unpack extracts an archive that has been put and flushed, and removes it. It returns
	// the SHA-256 of a line for each member with its checksum in hexadecimal, and then of
	// one for each with its permissions in octal and, unless NoTimes is set, its Unix time.
	// It may be called while another method runs.
	Unpack(ctx context.Context, a Archive) (Sum, error)
	// ApplyInOrder is Apply for one batch after another, in one round trip. It goes on
	// after a batch that fails.
	ApplyInOrder(ctx context.Context, batches [][]Step) error
}

// An Archive is a tar file in a staging directory. Its members' names start at Dir, and
// all lead into staging directories.
type Archive struct {
	Dir string
	// Name is the archive's path from Dir. The member List holds the names of all the others,
	// each followed by a NUL byte.
	Name, List string
	Gzip       bool
	// NoTimes leaves the members with the time at which they were extracted.
	NoTimes bool
}

// unpacker returns the destination, if the transfer has enough small files to send it archives.
func (c *copier) unpacker() Unpacker {
	host, ok := c.dst.(Unpacker)
	if !ok || len(c.filter((*item).isSmallContent)) < minPacked {
		return nil
	}
	if canTar, _ := host.CanUnpack(); !canTar {
		return nil
	}
	return host
}

func (it *item) isSmallContent() bool { return it.needsStreaming() && it.Size <= smallFile }

// sendArchives stages the small files by way of archives. Those of an archive that fails
// are left to be sent one by one, which also finds the file at fault.
func (c *copier) sendArchives(ctx context.Context) error {
	host := c.unpacker()
	if host == nil {
		return nil
	}
	var zip *compressor
	if _, canGzip := host.CanUnpack(); canGzip {
		zip = new(compressor)
	}
	// One archive is unpacked while the next is sent.
	var unpacking errgroup.Group
	unpacking.SetLimit(1)
	var err error
	for _, files := range archivesOf(c.filter(func(it *item) bool { return it.isSmallContent() && c.header(it) != nil })) {
		var a Archive
		if a, err = c.putArchive(ctx, files, zip); err != nil {
			err = c.dropArchive(ctx, a, files[0], err)
			break
		}
		unpacking.Go(func() error { return c.unpack(ctx, host, a, files) })
	}
	err = cmp.Or(err, unpacking.Wait())
	if err != nil {
		return err
	}
	return c.forgetFailed(ctx)
}

// archivesOf shares files out among archives.
func archivesOf(files []*item) [][]*item {
	var archives [][]*item
	for _, timeless := range []bool{false, true} {
		var batch []*item
		var size int64
		for _, it := range filter(files, func(it *item) bool { return it.ModTime.IsZero() == timeless }) {
			if len(batch) == maxArchiveFiles || size+it.Size > maxArchiveBytes {
				archives, batch, size = append(archives, batch), nil, 0
			}
			batch, size = append(batch, it), size+it.Size
		}
		if len(batch) > 0 {
			archives = append(archives, batch)
		}
	}
	return archives
}

// putArchive writes an archive of files to the destination. zip may be nil.
func (c *copier) putArchive(ctx context.Context, files []*item, zip *compressor) (Archive, error) {
	stage := c.memberName(files[0].stagingDir())
	a := Archive{Dir: c.root().to, Name: Join(stage, TempName()), List: Join(stage, TempName()), Gzip: zip != nil, NoTimes: files[0].ModTime.IsZero()}
	if plainHeader(a.List, 0, 0, time.Time{}) == nil {
		return a, pathError("write", a.List, syscall.ENAMETOOLONG)
	}
	r, w := io.Pipe()
	var packing errgroup.Group
	packing.Go(func() error {
		out := newChunkWriter(w, zip)
		err := c.writeArchive(ctx, out, files, a.List)
		if err == nil {
			err = out.Flush()
		}
		return w.CloseWithError(err)
	})
	err := c.dst.Put(ctx, Span{Path: a.path(), Length: -1}, 0o600, r)
	_ = r.Close()
	_ = packing.Wait() // its error has reached Put
	return a, cmp.Or(err, c.dst.Flush(ctx))
}

func (a Archive) path() string { return Join(a.Dir, strings.TrimPrefix(a.Name, "./")) }

func (c *copier) writeArchive(ctx context.Context, w io.Writer, files []*item, listName string) error {
	archive, buf := tar.NewWriter(w), make([]byte, 32<<10)
	var list []byte
	if err := c.src.Read(ctx, mapSlice(files, c.spanToRead), func(i int, r io.Reader) error {
		it, header := files[i], c.header(files[i])
		it.packed, list = true, append(append(list, header.Name...), 0)
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		h := newHashingReader(ctx, c, it, r, nil)
		_, err := io.CopyBuffer(archive, h, buf)
		if errors.Is(err, tar.ErrWriteTooLong) || err == nil && it.read != it.Size {
			return pathError("read", it.from, errSourceChanged) // or its size means nothing, as in /proc
		}
		return cmp.Or(err, h.finish())
	}); err != nil {
		return err
	}
	if err := archive.WriteHeader(plainHeader(listName, int64(len(list)), 0o600, time.Time{})); err != nil {
		return err
	}
	if _, err := archive.Write(list); err != nil {
		return err
	}
	return archive.Close()
}

// dropArchive removes an archive that could not be written, and returns nil if its files
// may yet be sent one by one. If not, it blames one of them.
func (c *copier) dropArchive(ctx context.Context, a Archive, blamed *item, err error) error {
	failure, ok := errors.AsType[*fs.PathError](err)
	if !ok {
		return err
	}
	if c.apply(ctx, []Step{{Op: Remove, Path: a.path()}}) == nil {
		return nil
	}
	return pathError("write", blamed.to, failure.Err)
}

// unpack has the host extract an archive, and marks its files if they are all right.
func (c *copier) unpack(ctx context.Context, host Unpacker, a Archive, files []*item) error {
	got, err := host.Unpack(ctx, a)
	if err != nil && !isFileError(err) {
		return err
	}
	sums := sha256.New()
	for _, it := range files {
		sum := sha256.Sum256(nil)
		if len(it.pieces) > 0 {
			sum = it.pieces[0].sum
		}
		fmt.Fprintf(sums, "%x\n", sum)
	}
	for _, it := range files {
		fmt.Fprintf(sums, "%o", uint32(c.modeOf(it).Perm()))
		if !a.NoTimes {
			fmt.Fprint(sums, " ", it.ModTime.Unix())
		}
		fmt.Fprintln(sums)
	}
	if err == nil && slices.Equal(sums.Sum(nil), got[:]) {
		for _, it := range files {
			it.unpacked, it.verified = true, len(it.pieces)
		}
	}
	return nil
}

// forgetFailed undoes what was done for the files whose archive failed.
func (c *copier) forgetFailed(ctx context.Context) error {
	var steps []Step
	for _, it := range c.filter(func(it *item) bool { return it.packed && !it.unpacked }) {
		c.progress.add("", -it.read)
		c.res.Bytes -= it.read
		if it.Size == 0 {
			c.total -= it.read
		}
		it.read, it.pieces = 0, nil
		steps = append(steps, Step{Op: Remove, Path: it.staged})
	}
	return c.apply(ctx, steps)
}
