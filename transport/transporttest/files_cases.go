package transporttest

import (
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing/fstest"
	"time"

	"github.com/inhaul/inhaul/transport"
)

func fileCases() []fileCase {
	return []fileCase{
		{name: "OneFile", run: oneFile},
		{name: "Tree", run: tree},
		{name: "AwkwardNames", run: awkwardNames},
		{name: "ManyFiles", run: manyFiles},
		{name: "IntoDirectory", run: intoDirectory},
		{name: "Links", run: links},
	}
}

func someTime(day int) time.Time { return time.Date(2020, 2, day, 3, 4, 5, 0, time.UTC) }

func allBytes() string {
	var b []byte
	for i := range 256 {
		b = append(b, byte(i))
	}
	return string(b)
}

func oneFile(f *fileCheck) {
	path, content := f.remote+"/file", strings.Repeat(allBytes(), 300)
	size := int64(len(content))
	send := func(content string, mode fs.FileMode) transport.TransferResult {
		return f.upload(transport.Upload{Reader: strings.NewReader(content), Remote: path, Mode: mode})
	}
	var tr tracer
	var last transport.Progress
	res, err := f.tryUpload(tr.attach(f.ctx), transport.Upload{
		Reader: strings.NewReader(content), Remote: path, Progress: func(p transport.Progress) { last = p },
	})
	if err != nil {
		f.fatalf("Upload: %v", err)
	}
	f.gave("a new file", res, transport.TransferResult{Changed: true, Files: 1, Bytes: size})
	phases := tr.seen()
	f.inOrder("Upload", phases, transport.PhaseSession, transport.PhaseShell, transport.PhaseBecome, transport.PhaseTransfer)
	if len(phases) == 0 || phases[len(phases)-1] != transport.PhaseTransfer {
		f.errorf("Upload entered the phases %v, want transfer at the end", phases)
	}
	if want := (transport.Progress{Path: path, Bytes: size, Total: size}); last != want {
		f.errorf("the last progress was %+v, want %+v", last, want)
	}
	f.holds(path, content)

	f.gave("the same content", send(content, 0), transport.TransferResult{Unchanged: 1, Bytes: size})
	f.gave("another mode", send(content, 0o750), transport.TransferResult{Changed: true, Unchanged: 1, Bytes: size})
	f.gave("no content", send("", 0), transport.TransferResult{Changed: true, Files: 1})
	f.download(transport.Download{Remote: path, Local: f.local + "/copy"})
	if info, err := os.Stat(f.local + "/copy"); err != nil || info.Mode() != 0o750 || info.Size() != 0 {
		f.errorf("the copy is %v, %v; want it empty, with the mode of the file that it replaced", info, err)
	}
}

func tree(f *fileCheck) {
	source := fstest.MapFS{
		"bin":         {Mode: fs.ModeDir | 0o750, ModTime: someTime(1)},
		"bin/run":     {Data: []byte("#!/bin/sh\n"), Mode: 0o755, ModTime: someTime(2)},
		"bin/.secret": {Data: []byte("one"), Mode: 0o600, ModTime: someTime(3)},
		"bin/deep":    {Mode: fs.ModeDir | 0o777, ModTime: someTime(4)},
		"bin/deep/up": {Data: []byte("../run"), Mode: fs.ModeSymlink},
		"empty":       {Mode: 0o444, ModTime: someTime(5)},
		"dangling":    {Data: []byte("nowhere"), Mode: fs.ModeSymlink},
		"vacant":      {Mode: fs.ModeDir | 0o700, ModTime: someTime(6)},
	}
	up := transport.Upload{FS: source, Remote: f.remote + "/tree"}
	down := transport.Download{Remote: up.Remote, Local: f.local + "/tree"}
	both := func(what string, want transport.TransferResult) {
		f.gave("Upload of "+what, f.upload(up), want)
		f.gave("Download of "+what, f.download(down), want)
		f.sameTree(down.Local, source)
	}
	both("a new tree", transport.TransferResult{Changed: true, Files: 5, Bytes: 13})
	both("the same tree", transport.TransferResult{Unchanged: 5})
	source["bin/.secret"].Data = []byte("two") // with the same size and time
	source["bin/run"].Mode, source["vacant"].Mode = 0o700, fs.ModeDir|0o755
	both("a changed tree", transport.TransferResult{Changed: true, Files: 1, Unchanged: 4, Bytes: 3})
}

func awkwardNames(f *fileCheck) {
	source := fstest.MapFS{}
	names := []string{
		"a b", "it's", `"`, "new\nline", "end\n", "$(touch x)", "`id`", "$HOME", "-rf", "-", "*", "[a]", `back\slash`, "%s",
		"~", "..x", "#", "tab\t", "grüße", strings.Repeat("n", 255),
	}
	for _, name := range names {
		source[name] = &fstest.MapFile{Data: []byte(name), Mode: 0o644, ModTime: someTime(1)}
	}
	const dir = "-d 'x\n$(y)"
	source[dir] = &fstest.MapFile{Mode: fs.ModeDir | 0o755, ModTime: someTime(2)}
	source[dir+"/-l"] = &fstest.MapFile{Data: []byte("-t \"$x\"\n"), Mode: fs.ModeSymlink}
	up := transport.Upload{FS: source, Remote: f.remote + "/" + dir}
	f.upload(up)
	f.gave("the same names", f.upload(up), transport.TransferResult{Unchanged: len(names) + 1})
	f.download(transport.Download{Remote: up.Remote, Local: f.local + "/" + dir})
	f.sameTree(f.local+"/"+dir, source)
}

// manyFiles has a tree that is large enough for a driver to treat it in bulk.
func manyFiles(f *fileCheck) {
	source := fstest.MapFS{}
	var files int
	var size int64
	for i, dir := range []string{"a", "a/-b c", "grüße", "new\nline", strings.Repeat("d", 120)} {
		source[dir] = directory([]fs.FileMode{0o755, 0o700}[i%2])
		source[dir+"/link"] = linkTo("0")
		source[dir+"/empty"] = textFile("", 0o600)
		files += 2
		for k := range 20 {
			name := fmt.Sprint(dir, "/", k, []string{"", `\n`, " *", "é"}[k%4])
			source[name] = &fstest.MapFile{Data: []byte(name), Mode: []fs.FileMode{0o644, 0o400, 0o777}[k%3], ModTime: someTime(1 + k%2)}
			files, size = files+1, size+int64(len(name))
		}
	}
	up := transport.Upload{FS: source, Remote: f.remote}
	f.gave("a new tree", f.upload(up), transport.TransferResult{Changed: true, Files: files, Bytes: size})
	f.gave("the same tree", f.upload(up), transport.TransferResult{Unchanged: files})
	size = 0
	for name, file := range source {
		if strings.HasSuffix(name, "é") || strings.HasSuffix(name, `/1\n`) {
			file.Data[0]++ // with the same size and time
			size += int64(len(file.Data))
		}
	}
	source["a/0"].Mode = 0o640
	f.gave("a changed tree", f.upload(up), transport.TransferResult{Changed: true, Files: 30, Unchanged: files - 30, Bytes: size})
	f.hostHas(source)
}

func intoDirectory(f *fileCheck) {
	source := fstest.MapFS{"etc/app.conf": {Data: []byte("conf")}}
	up := transport.Upload{FS: source, Local: "etc/app.conf", Remote: f.remote + "/a/b/"}
	_, err := f.tryUpload(f.ctx, up)
	f.refused("Upload with no parents", err, f.remote+"/a/b/app.conf", fs.ErrNotExist)
	up.Parents = true
	f.upload(up)
	f.download(transport.Download{Remote: f.remote + "/a/b", Local: f.local + "/c/d/", Parents: true})
	got, err := os.ReadFile(f.local + "/c/d/b/app.conf")
	if string(got) != "conf" {
		f.errorf("the file came back as %q, %v", got, err)
	}
}

func links(f *fileCheck) {
	outside := f.put("outside")
	link := func(target string) *fstest.MapFile {
		return &fstest.MapFile{Data: []byte(target), Mode: fs.ModeSymlink}
	}
	tree := f.remote + "/tree"
	f.upload(transport.Upload{FS: fstest.MapFS{"file": link(outside), "dir": link("..")}, Remote: tree})
	f.holds(tree+"/file", "kept")

	down := transport.Download{Remote: tree, Local: f.local + "/tree"}
	_, err := f.tryDownload(f.ctx, down)
	f.refused("Download of a link that leads outside", err, tree+"/dir", nil)
	f.sameTree(f.local, fstest.MapFS{})
	down.AnyLinks = true
	f.download(down)

	// Nothing is written through a link: a file replaces it, and a directory is refused.
	_, err = f.tryUpload(f.ctx, transport.Upload{FS: fstest.MapFS{"dir/outside": {Data: []byte("lost")}}, Remote: tree})
	f.refused("Upload through a link", err, tree+"/dir", nil)
	f.upload(transport.Upload{FS: fstest.MapFS{"file": {Data: []byte("new")}, "dir": {Data: []byte("new")}}, Remote: tree})
	f.holds(tree+"/dir", "new")
	f.holds(outside, "kept")

	f.upload(transport.Upload{FS: fstest.MapFS{"dir/escaped": {Data: []byte("x")}}, Remote: f.remote + "/second"})
	_, err = f.tryDownload(f.ctx, transport.Download{Remote: f.remote + "/second", Local: down.Local})
	f.refused("Download through a link", err, down.Local+"/dir", nil)
}
