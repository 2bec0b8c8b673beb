package transporttest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"strings"
	"testing/fstest"
	"testing/iotest"

	"github.com/inhaul/inhaul/transport"
)

func fileFaultCases() []fileCase {
	return []fileCase{
		{name: "BadPaths", run: badPaths},
		{name: "SizeLimit", run: sizeLimit},
		{name: "FailingStreams", run: failingStreams},
		{name: "EndedContext", run: transferWithEndedContext},
		{name: "Resume", run: resume},
	}
}

func badPaths(f *fileCheck) {
	file := f.put("file")
	text := fstest.MapFS{"text": {Data: []byte("new")}}
	up := func(up transport.Upload) error { _, err := f.tryUpload(f.ctx, up); return err }
	down := func(down transport.Download) error { _, err := f.tryDownload(f.ctx, down); return err }
	missing := f.local + "/missing"

	f.refused("Upload of a missing file", up(transport.Upload{Local: missing, Remote: file}), missing, fs.ErrNotExist)
	f.refused("Upload of a device", up(transport.Upload{Local: os.DevNull, Remote: file}), os.DevNull, nil)
	f.refused("Upload onto a directory", up(transport.Upload{FS: text, Local: "text", Remote: f.remote}), f.remote, nil)
	f.refused("Upload of a tree onto a file", up(transport.Upload{FS: text, Remote: file}), file, nil)
	f.refused("Upload below a file", up(transport.Upload{FS: text, Local: "text", Remote: file + "/x"}), file+"/x", nil)
	f.refused("Download of a missing file", down(transport.Download{Remote: file + "2", Local: missing}), file+"2", fs.ErrNotExist)
	f.refused("Download onto a directory", down(transport.Download{Remote: file, Local: f.local}), f.local, nil)
	f.refused("Download of a tree to a Writer", down(transport.Download{Remote: f.remote, Writer: io.Discard}), f.remote, nil)
	if err := up(transport.Upload{Remote: file}); !errors.Is(err, transport.ErrConfig) {
		f.errorf("Upload of nothing gave %v, want an error of kind config", err)
	}
	f.holds(file, "kept")
	f.sameTree(f.local, fstest.MapFS{})
}

func sizeLimit(f *fileCheck) {
	file := f.put("file")
	_, err := f.tryUpload(f.ctx, transport.Upload{Reader: rand.NewChaCha8([32]byte{}), Remote: file, MaxBytes: 100_000})
	f.refused("an endless Upload", err, file, transport.ErrTooLarge)
	_, err = f.tryDownload(f.ctx, transport.Download{Remote: f.remote, Local: f.local + "/copy", MaxBytes: 3})
	f.refused("a Download over the limit", err, file, transport.ErrTooLarge)
	f.sameTree(f.local, fstest.MapFS{})
	var got bytes.Buffer
	f.download(transport.Download{Remote: file, Writer: &got, MaxBytes: 4})
	f.same("a file that is at the limit", got.String(), "kept")
}

func failingStreams(f *fileCheck) {
	file, cause := f.put("file"), errors.New("the stream broke")
	_, sending := f.tryUpload(f.ctx, transport.Upload{Reader: io.MultiReader(strings.NewReader("part"), iotest.ErrReader(cause)), Remote: file})
	_, fetching := f.tryDownload(f.ctx, transport.Download{Remote: file, Writer: writerFunc(func([]byte) (int, error) { return 0, cause })})
	for _, err := range []error{sending, fetching} {
		if !errors.Is(err, transport.ErrLocal) || !errors.Is(err, cause) {
			f.errorf("a stream that failed gave %v, want its error as one of kind local", err)
		}
	}
	f.holds(file, "kept")
}

func transferWithEndedContext(f *fileCheck) {
	ctx, cancel := context.WithCancel(f.ctx)
	cancel()
	_, err := f.tryUpload(ctx, transport.Upload{Reader: strings.NewReader("x"), Remote: f.remote + "/file"})
	if e, ok := errors.AsType[*transport.Error](err); !ok || e.Kind != transport.ErrCanceled || e.Effect != transport.NotStarted {
		f.errorf("Upload gave %v, want it canceled and not started", err)
	}
	f.download(transport.Download{Remote: f.remote, Local: f.local})
	f.sameTree(f.local, fstest.MapFS{})
}

func resume(f *fileCheck) {
	const size = 9<<20 + 1
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	source := fstest.MapFS{"large": {Data: content, Mode: 0o644, ModTime: someTime(1)}}
	file, copied := f.put("large"), f.local+"/large"

	// twice interrupts a transfer near its end, checks what it left, and finishes it.
	twice := func(what string, move func(context.Context, func(transport.Progress)) (transport.TransferResult, error), between func()) {
		ctx, cancel := context.WithCancel(f.ctx)
		defer cancel()
		_, err := move(ctx, func(p transport.Progress) {
			if p.Bytes > 8<<20 {
				cancel()
			}
		})
		if e, ok := errors.AsType[*transport.Error](err); !ok || e.Kind != transport.ErrCanceled || e.Phase != transport.PhaseTransfer || e.Effect != transport.Stopped {
			f.fatalf("%s gave %v, want it canceled in the transfer phase, and stopped", what, err)
		}
		f.files = transferer(f.dial()) // a host that cannot see its processes has not confirmed the end
		between()
		res, err := move(f.ctx, nil)
		if err != nil || !res.Verified || res.Resumed == 0 || res.Resumed+res.Bytes != size {
			f.errorf("the second %s gave %+v, %v; want it to resume", what, res, err)
		}
	}
	twice("Upload", func(ctx context.Context, progress func(transport.Progress)) (transport.TransferResult, error) {
		up := transport.Upload{FS: source, Local: "large", Remote: file, Progress: progress, Limits: fileLimits()}
		up.Sharing.Channels = 1 // with more, all of it could be in flight
		return f.files.Upload(ctx, up)
	}, func() { f.holds(file, "kept") })
	twice("Download", func(ctx context.Context, progress func(transport.Progress)) (transport.TransferResult, error) {
		return f.tryDownload(ctx, transport.Download{Remote: file, Local: copied, Progress: progress})
	}, func() {
		if _, err := os.Lstat(copied); !errors.Is(err, fs.ErrNotExist) {
			f.errorf("an interrupted Download left a file at its destination")
		}
	})
	f.sameTree(f.local, source)
	if got, _ := os.ReadFile(copied); !bytes.Equal(got, content) {
		f.errorf("the file came back with other content")
	}
}
