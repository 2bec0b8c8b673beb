package main

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/inhaul/inhaul/internal/remote/shell"
	"github.com/inhaul/inhaul/internal/testing/lab"
)

const (
	tarPipe     = "tar through ssh"
	rsyncSums   = "rsync -rlptc"
	rsyncZipped = "rsync -rlptz"
)

// treePassage returns a passage up for so many files of 4 KiB, 20 to a folder.
func (r *rig) treePassage(files int) (passage, toolbox) {
	server, site := r.oneHost(distant)
	p := r.passage(server, site, up)
	for i := range files {
		r.randomFile(filepath.Join(p.source, fmt.Sprint("folder", i/20), fmt.Sprint("file", i)), 4*kib)
	}
	return p.sealed(r), r.toolbox(site)
}

func (p passage) tar(b toolbox) []string {
	pack := shell.Join([]string{"tar", "-c", "-C", p.local, "."})
	return []string{"sh", "-c", pack + " | " + shell.Join(b.ssh("mkdir "+p.remote+" && tar -x -C "+p.remote))}
}

// rsync runs the command line that a contender is named for.
func (p passage) rsync(b toolbox, name string) []string {
	return append(strings.Fields(name), "-e", "ssh -F "+b.config, p.local+"/", b.names[0]+":"+p.remote)
}

func newTreeCase(s scale) benchCase {
	files := s.of(1000, 200)
	return benchCase{
		name: "new-tree", work: fmt.Sprintf("%s new files of 4 KiB in %d folders, 40 ms round trip", thousands(files), files/20),
		show: []measure{wall}, rounds: s.of(5, 1),
		method:  "Random bytes, with connecting included. Only inhaul verifies checksums, and puts each file in place whole.",
		targets: []target{atMost(1.25, "times the time of tar", cost(wall, tarPipe))},
		stage: func(r *rig) []contender {
			p, b := r.treePassage(files)
			return []contender{p.by(inhaul, p.task(false)), p.by(tarPipe, b.task(p.tar(b)))}
		},
	}
}

func unchangedTreeCase(s scale) benchCase {
	files := s.of(10_000, 400)
	return benchCase{
		name: "unchanged-tree", work: fmt.Sprintf("%s unchanged files in %d folders, 40 ms round trip", thousands(files), files/20),
		show: []measure{wall}, rounds: s.of(5, 1),
		method:  "Files of 4 KiB, with connecting included. Both compare content: inhaul by SHA-256, and rsync by a checksum of its choice.",
		targets: []target{atMost(1, "times the time of rsync", cost(wall, rsyncSums))},
		stage: func(r *rig) []contender {
			p, b := r.treePassage(files)
			r.check(exec.Command("cp", "-Rp", p.source, p.dest).Run())
			r.giveToUser(p.dest)
			contenders := []contender{p.by(inhaul, p.task(false)), p.by(rsyncSums, b.task(p.rsync(b, rsyncSums)))}
			for i := range contenders {
				contenders[i].prepare = func() error { return nil }
			}
			return contenders
		},
	}
}

func slowLinkCase(s scale) benchCase {
	const bytesPerSecond = 20e6 / 8
	packages := "go"
	if s.quick {
		packages = "go/ast"
	}
	return benchCase{
		name: "slow-link", work: "A tree of source text up, 20 Mbit/s and 40 ms round trip",
		show: []measure{wall, cpu}, rounds: s.of(3, 1),
		method:  "The Go distribution's src/" + packages + " and src/net, with connecting included.",
		targets: []target{atMost(1, "times the time of rsync", cost(wall, rsyncZipped))},
		stage: func(r *rig) []contender {
			server, _ := r.oneHost(0)
			link := r.proxy(server.Addr(), distant)
			link.SetBandwidth(bytesPerSecond)
			site := r.site(&server.Endpoint, link.Addr())
			p, b := r.passage(server, site, up), r.toolbox(site)
			root, err := exec.Command("go", "env", "GOROOT").Output()
			r.check(err)
			for _, dir := range []string{packages, "net"} {
				r.check(os.CopyFS(filepath.Join(p.source, dir), os.DirFS(filepath.Join(strings.TrimSpace(string(root)), "src", dir))))
			}
			p = p.sealed(r)
			return []contender{p.by(inhaul, p.task(false)), p.by(rsyncZipped, b.task(p.rsync(b, rsyncZipped)))}
		},
	}
}

// giveToUser makes a tree in a host's home belong to the account that logs in.
func (r *rig) giveToUser(root string) {
	r.check(filepath.WalkDir(root, func(name string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(name, lab.UserUID, lab.UserUID)
	}))
}
