package main

import (
	"fmt"
	"path/filepath"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

const (
	scp     = "scp"
	scpSum  = "scp, then sha256sum"
	sftpCLI = "sftp"
	pkgSFTP = "pkg/sftp"
	// download is inhaul, where a case goes both ways.
	download = inhaul + ", down"
)

func fileCases(s scale) []benchCase {
	return []benchCase{
		distantFileCase(s, up), distantFileCase(s, down), loopbackFileCase(s, up), loopbackFileCase(s, down),
		becomeFileCase(s), smallFilesCase(s), newTreeCase(s), unchangedTreeCase(s), slowLinkCase(s), spreadCase(s), hugeFileCase(s),
	}
}

// A direction is the way that a file goes.
type direction string

const (
	up   direction = "up"
	down direction = "down"
)

func distantFileCase(s scale, way direction) benchCase {
	length := int64(s.of(256, 32)) * mib
	return benchCase{
		name: string(way) + "-distant", work: fmt.Sprintf("%s %s, 40 ms round trip", size(float64(length)), way),
		show: []measure{wall}, charted: true, rounds: s.of(3, 1),
		method:  "Random bytes, with connecting included. Only inhaul verifies a checksum. The peers run once, since one channel's window sets their pace.",
		targets: []target{atLeast(3.5, "times as fast as scp", speedup(wall, scp))},
		stage: func(r *rig) []contender {
			p, b := r.filePassage(distant, way, length)
			return []contender{p.by(inhaul, p.task(false)), p.by(scp, b.task(p.scp(b))).slow(), p.by(sftpCLI, b.task(p.sftp(b))).slow(), p.by(pkgSFTP, p.task(true)).slow()}
		},
	}
}

func becomeFileCase(s scale) benchCase {
	length := int64(s.of(256, 32)) * mib
	return benchCase{
		name: "up-become", work: size(float64(length)) + " up under become, 40 ms round trip",
		show: []measure{wall}, rounds: s.of(3, 1),
		method:  "inhaul writes as root through sudo. scp cannot, so it writes as the login user, and runs once.",
		targets: []target{atMost(0.4, "times the time of scp", cost(wall, scp))},
		stage: func(r *rig) []contender {
			server := r.server(1, lab.Options{Sudo: lab.SudoNoPassword})
			site := r.site(&server.Endpoint, r.proxy(server.Addr(), distant).Addr())
			p, b := r.passage(server, site, up), r.toolbox(site)
			r.randomFile(p.source, length)
			p = p.sealed(r)
			asRoot := transferTask{Site: site, Way: up, Local: p.local, Remote: p.remote, BecomeUser: "root"}
			return []contender{p.by(inhaul, asRoot), p.by(scp, b.task(p.scp(b))).slow()}
		},
	}
}

func loopbackFileCase(s scale, way direction) benchCase {
	length := int64(s.of(256, 32)) * mib
	return benchCase{
		name: string(way) + "-loopback", work: fmt.Sprintf("%s %s, loopback", size(float64(length)), way),
		show: []measure{wall, cpu}, charted: true, rounds: s.of(3, 1),
		method: "inhaul always verifies a checksum, and so hashes at both ends. After scp, sha256sum runs at the destination alone, " +
			"over the same connection. sftp and pkg/sftp run once.",
		targets: []target{
			atMost(100, "percent of scp's time", cost(wall, scp).percent()),
			atMost(100, "percent of the time with sha256sum", cost(wall, scpSum).percent()),
		},
		stage: func(r *rig) []contender {
			p, b := r.filePassage(0, way, length)
			summer := r.toolbox(p.site, shared()...)
			sum := []string{"sha256sum", p.local}
			if way == up {
				sum = summer.ssh("sha256sum " + p.remote)
			}
			return []contender{
				p.by(inhaul, p.task(false)), p.by(scp, b.task(p.scp(b))), p.by(scpSum, summer.task(p.scp(summer), sum)),
				p.by(sftpCLI, b.task(p.sftp(b))).slow(), p.by(pkgSFTP, p.task(true)).slow(),
			}
		},
	}
}

func (r *rig) filePassage(roundTrip time.Duration, way direction, length int64) (passage, toolbox) {
	server, site := r.oneHost(roundTrip)
	p := r.passage(server, site, way)
	r.randomFile(p.source, length)
	return p.sealed(r), r.toolbox(site)
}

func smallFilesCase(s scale) benchCase {
	files := s.of(1000, 200)
	return benchCase{
		name: "small-files", work: thousands(files) + " files of 4 KiB up, 40 ms round trip",
		show: []measure{wall}, rounds: s.of(3, 1),
		method: "One directory, with connecting included. Only inhaul verifies checksums, and puts each file in place whole. " +
			"pkg/sftp has 64 files in flight. `sftp -r` runs once, on a tenth of the files, to keep the run short.",
		targets: []target{
			atMost(50, "round trips", figure(wall, inhaul).in(distant.Seconds())),
			atMost(50, "round trips down", figure(wall, download).in(distant.Seconds())),
		},
		stage: func(r *rig) []contender {
			server, site := r.oneHost(distant)
			tree := func(way direction, n int) passage {
				p := r.passage(server, site, way)
				for i := range n {
					r.randomFile(filepath.Join(p.source, fmt.Sprint("file", i)), 4*kib)
				}
				return p.sealed(r)
			}
			b, p, back, few := r.toolbox(site), tree(up, files), tree(down, files), tree(up, files/10)
			return []contender{
				p.by(inhaul, p.task(false)), back.by(download, back.task(false)),
				p.by(tarPipe, b.task(p.tar(b))), p.by(pkgSFTP, p.task(true)),
				few.by("sftp -r, a tenth of the files", b.task(few.sftp(b))).slow(),
			}
		},
	}
}

func hugeFileCase(s scale) benchCase {
	length := int64(s.of(2048, 128)) * mib
	return benchCase{
		name: "huge-file", work: size(float64(length)) + " up, loopback", show: []measure{wall, peak}, rounds: 1,
		method:  "One file of random bytes, up and then down, verified.",
		targets: []target{within(peak, 100*mib, download)},
		stage: func(r *rig) []contender {
			p, _ := r.filePassage(0, up, length)
			back := p.reversed(r)
			return []contender{p.by(inhaul, p.task(false)), back.by(download, back.task(false))}
		},
	}
}
