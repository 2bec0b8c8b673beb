package transporttest

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"strings"
	"testing/fstest"

	"github.com/inhaul/inhaul/transport"
)

func fileChangeCases() []fileCase {
	return []fileCase{
		needing("KeepMode", keepMode, transport.CanKeepMode),
		needing("Owner", owner, transport.CanOwner, transport.CanDryRun, transport.CanChanges),
		needing("Backup", backup, transport.CanBackup, transport.CanSync),
		needing("FollowLink", followLink, transport.CanFollowLink),
		needing("ValidateWith", validateWith, transport.CanValidateWith),
		needing("DryRunOfAFile", dryRunOfAFile, transport.CanDryRun, transport.CanDiff, transport.CanChanges),
		needing("Reuse", reuse, transport.CanReuse),
	}
}

func textFile(content string, mode fs.FileMode) *fstest.MapFile {
	return &fstest.MapFile{Data: []byte(content), Mode: mode, ModTime: someTime(1)}
}

func linkTo(target string) *fstest.MapFile {
	return &fstest.MapFile{Data: []byte(target), Mode: fs.ModeSymlink}
}

// hostHas checks that the case's directory on the host has what want has, and no more.
func (f *fileCheck) hostHas(want fs.FS) {
	dir, err := os.MkdirTemp(f.local, "")
	if err != nil {
		f.fatalf("%v", err)
	}
	f.download(transport.Download{Remote: f.remote, Local: dir, AnyLinks: true})
	f.sameTree(dir, want)
}

// changed checks a result's changes, each written as "action path".
func (f *fileCheck) changed(what string, res transport.TransferResult, want ...string) {
	var got []string
	for _, change := range res.Changes.All() {
		got = append(got, fmt.Sprint(change.Action, " ", change.Path))
	}
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) || res.Changed != (len(want) > 0) {
		f.errorf("%s gave Changed %v and the changes %q, want %q", what, res.Changed, got, want)
	}
}

func keepMode(f *fileCheck) {
	f.upload(transport.Upload{FS: fstest.MapFS{"secret": textFile("old", 0o600), "same": textFile("same", 0o640)}, Remote: f.remote})
	source := fstest.MapFS{"secret": textFile("new", 0o644), "same": textFile("same", 0o644), "new": textFile("", 0o755)}
	f.upload(transport.Upload{FS: source, Remote: f.remote, KeepMode: true})
	source["secret"].Mode, source["same"].Mode = 0o600, 0o640
	f.hostHas(source)
}

// owner asks to give an unchanged file away. Only root may, so it is a dry run.
func owner(f *fileCheck) {
	const stranger = "54321"
	source := fstest.MapFS{"file": textFile("same", 0o644)}
	f.upload(transport.Upload{FS: source, Remote: f.remote})
	f.changed("another Owner", f.upload(transport.Upload{FS: source, Remote: f.remote, Owner: stranger, DryRun: true}), "attributes file")
	f.changed("another Group", f.upload(transport.Upload{FS: source, Remote: f.remote, Group: stranger, DryRun: true}), "attributes file")
}

func backup(f *fileCheck) {
	send := func(content, target string) {
		source := fstest.MapFS{"it's": textFile(content, 0o640), "link": linkTo(target), "same": textFile("", 0o600)}
		f.upload(transport.Upload{FS: source, Remote: f.remote, Backup: true, Sync: true})
	}
	send("one", ".")
	send("two", "b")
	send("three", "c")
	send("three", "c")
	want := fstest.MapFS{
		"it's": textFile("three", 0o640), "it's~": textFile("two", 0o640),
		"link": linkTo("c"), "link~": linkTo("b"), "same": textFile("", 0o600),
	}
	f.hostHas(want)

	_, err := f.tryUpload(f.ctx, transport.Upload{FS: fstest.MapFS{"same": textFile("x", 0o600), "same~": textFile("y", 0o600)}, Remote: f.remote, Backup: true})
	f.refused("a backup whose name the source has", err, f.remote+"/same~", nil)
	f.hostHas(want)

	dir := f.local + "/copy"
	for _, name := range []string{"it's~", "it's"} {
		f.download(transport.Download{Remote: f.remote + "/" + name, Local: dir + "/it's", Parents: true, Backup: true, Sync: true})
	}
	f.sameTree(dir, fstest.MapFS{"it's": want["it's"], "it's~": want["it's~"]})
}

func followLink(f *fileCheck) {
	tree := fstest.MapFS{
		"first": linkTo("second"), "second": linkTo(f.remote + "/file"), "file": textFile("old", 0o644),
		"dangling": linkTo("absent"), "loop": linkTo("loop"),
	}
	f.upload(transport.Upload{FS: tree, Remote: f.remote})
	tree["file"], tree["absent"] = textFile("new", 0o644), textFile("new", 0o644)
	up := transport.Upload{FS: tree, Local: "file", FollowLink: true}
	for _, name := range []string{"first", "dangling"} {
		up.Remote = f.remote + "/" + name
		f.upload(up)
	}
	up.Remote = f.remote + "/loop"
	_, err := f.tryUpload(f.ctx, up)
	f.refused("Upload through a loop of links", err, up.Remote, nil)
	f.hostHas(tree)
}

func validateWith(f *fileCheck) {
	if _, err := f.run(f.ctx, transport.Command{Shell: "grep -q good /dev/null"}); errors.Is(err, transport.ErrConfig) {
		f.skip(fmt.Sprint("the host is a fake that does not play grep: ", err))
		return
	}
	const awkward = "$(touch x) 'b\n"
	old := fstest.MapFS{"a": textFile("old", 0o644)}
	f.upload(transport.Upload{FS: old, Remote: f.remote})
	source := fstest.MapFS{"a": textFile("good", 0o644), awkward: textFile("bad", 0o644)}
	up := transport.Upload{FS: source, Remote: f.remote, ValidateWith: "grep -q good %s"}
	_, err := f.tryUpload(f.ctx, up)
	f.refused("an Upload that fails its validation", err, f.remote+"/"+awkward, transport.ErrRejected)
	if e, ok := errors.AsType[*transport.Error](err); ok && e.Effect != transport.Stopped {
		f.errorf("its effect is %v, want stopped", e.Effect)
	}
	f.hostHas(old)
	source[awkward].Data = []byte("good too")
	f.upload(up)
	f.hostHas(source)
}

func dryRunOfAFile(f *fileCheck) {
	old := fstest.MapFS{"conf": textFile("a\nb\n", 0o644)}
	f.upload(transport.Upload{FS: old, Remote: f.remote})
	send := func(content string, dry bool) transport.TransferResult {
		return f.upload(transport.Upload{Reader: strings.NewReader(content), Remote: f.remote + "/conf", DryRun: dry, Diff: true})
	}
	hasDiff := func(res transport.TransferResult, want string) {
		f.changed("other content", res, "update conf")
		for _, change := range res.Changes.All() {
			if !strings.Contains(change.Diff, want) {
				f.errorf("the diff is %.200q, want it to hold %q", change.Diff, want)
			}
		}
	}
	const diff = "--- a/conf\n+++ b/conf\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n"
	f.changed("the same content", send("a\nb\n", true))
	hasDiff(send("a\nc\n", true), diff)
	hasDiff(send("\x00", true), "not text")
	hasDiff(send(strings.Repeat("x\n", transport.MaxDiffFile), true), "too large")
	missing := f.remote + "/no/such"
	_, err := f.tryUpload(f.ctx, transport.Upload{FS: old, Local: "conf", Remote: missing, DryRun: true})
	f.refused("a dry run with no parents", err, missing, fs.ErrNotExist)
	f.changed("a dry run with Parents", f.upload(transport.Upload{FS: old, Local: "conf", Remote: missing, DryRun: true, Parents: true}), "create such")
	f.hostHas(old)
	hasDiff(send("a\nc\n", false), diff)
}

func reuse(f *fileCheck) {
	content := make([]byte, 9<<20+5)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	for i, b := range content {
		content[i] = 'a' + b%26 // text is quicker on a host that takes input only in lines
	}
	file, copied := f.remote+"/large", f.local+"/large"
	both := func(what string, content []byte, most int64) {
		up := f.upload(transport.Upload{FS: fstest.MapFS{"large": {Data: content, Mode: 0o444, ModTime: someTime(1)}}, Local: "large", Remote: file})
		down := f.download(transport.Download{Remote: file, Local: copied})
		for _, res := range []transport.TransferResult{up, down} {
			if !res.Verified || res.Files != 1 || res.Bytes > most || res.Bytes+res.Reused != int64(len(content)) {
				f.errorf("%s gave %+v, want no more than %d bytes to move", what, res, most)
			}
		}
		if got, _ := os.ReadFile(copied); !bytes.Equal(got, content) {
			f.errorf("%s came back with other content", what)
		}
	}
	both("a new file", content, int64(len(content)))
	content[0]++
	content[5<<20]++
	both("a file that is changed and longer", append(content, "more"...), 3<<20)
	content[3<<20]++
	both("a file that is changed and shorter", content[:9<<20-7], 1<<20)
}
