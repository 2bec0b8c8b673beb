package main

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

//go:embed work.sh
var workSource string

const (
	workScript   = "/usr/local/bin/soak-work"
	linksPerHost = 3
	blobSize     = 12 << 20
)

// allHosts returns a host for each server, and so for each sh and each way to move files.
func allHosts() []lab.Options {
	return []lab.Options{
		{Kind: lab.OpenSSH, Shell: lab.Bash, BinSh: lab.Dash},
		{Kind: lab.OpenSSHNew, Shell: lab.Zsh, BinSh: lab.Bash},
		{Kind: lab.Dropbear, Shell: lab.Ash, BinSh: lab.Ash, NoSFTP: true},
	}
}

// A host is a server, and the links that lead to it.
type host struct {
	*lab.Server
	links  []*link
	census census
	outage sync.Mutex // held while the server is stopped
}

func newHost(o lab.Options, blob []byte) (*host, error) {
	o.Sudo, o.Files = lab.SudoNoPassword, map[string]string{workScript: workSource}
	server, err := lab.NewServer(o)
	if err != nil {
		return nil, err
	}
	h := &host{Server: server, census: census{over: map[string]ending{}, first: map[string]time.Time{}}}
	if err := h.furnish(blob); err != nil {
		return nil, errors.Join(err, h.close())
	}
	return h, nil
}

func (h *host) furnish(blob []byte) error {
	for i := range linksPerHost {
		proxy, err := lab.NewProxy(h.Addr())
		if err != nil {
			return err
		}
		at := h.HostAt(fmt.Sprintf("%s-%d", h.Kind, i+1), proxy.Addr())
		h.links = append(h.links, &link{Proxy: proxy, host: h, target: target{at.Name, at.Address, at.User, at.KeyFile, at.Port}})
	}
	return errors.Join(makeDir(h.file("ledger")), makeDir(h.file("files")), os.WriteFile(h.file("blob"), blob, 0o644))
}

// file returns the path, in this process, of a name in the account's home.
func (h *host) file(name ...string) string { return filepath.Join(h.Home(), filepath.Join(name...)) }

// makeDir makes a directory that belongs to the hosts' account.
func makeDir(path string) error {
	return errors.Join(os.MkdirAll(path, 0o755), os.Chown(path, lab.UserUID, lab.UserUID))
}

func (h *host) close() error {
	for _, l := range h.links {
		l.Close()
	}
	return h.Close()
}
