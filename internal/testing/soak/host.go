package main

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

//go:embed work.sh
var workSource string

//go:embed containers.sh
var containersScript string

// Paths inside a host.
const (
	homeDir    = "/home/" + lab.User
	gnuDir     = "/opt/soak"
	workScript = gnuDir + "/work"
	// controllerDir, on the first host, has the controllers' settings and their ends of transfers.
	controllerDir = homeDir + "/controller"
)

const blobSize = 12 << 20

// A host is a server, and the links that lead to it.
type host struct {
	*lab.Server
	profile
	links     []*link
	watchList watchList

	faulty sync.Mutex   // held while it is stopped, starved or rebooting
	power  sync.RWMutex // held for writing while it reboots

	mu           sync.Mutex
	rebootTimes  []time.Time
	starvedUntil time.Time
}

func newHost(p profile, blob []byte) (*host, error) {
	o := p.Options
	// With a password doas needs a terminal, which would join stderr to stdout.
	o.Sudo, o.Files = cmp.Or(o.Sudo, lab.SudoNoPassword), map[string]string{workScript: workSource, "/etc/doas.conf": "permit nopass lab as root\n"}
	if o.Kind != lab.Dropbear {
		o.Config = []string{"PermitUserEnvironment yes"}
	}
	for _, name := range []string{"cat", "dd", "env", "mv", "sleep", "tail", "timeout"} {
		program, err := os.ReadFile("/usr/bin/" + name)
		if err != nil {
			return nil, err
		}
		o.Files[gnuDir+"/"+name] = string(program)
	}
	server, err := lab.NewServer(o)
	if err != nil {
		return nil, err
	}
	h := &host{Server: server, profile: p, watchList: watchList{ended: map[string]ending{}, firstSeen: map[string]time.Time{}}}
	if err := errors.Join(makeDir(h.file("ledger")), makeDir(h.file("files")), os.WriteFile(h.file("blob"), blob, 0o644)); err != nil {
		return nil, errors.Join(err, h.close())
	}
	if slices.ContainsFunc(p.routes, route.enclosed) {
		if out, err := h.Run(lab.PodmanScript + containersScript); err != nil {
			return nil, errors.Join(fmt.Errorf("%w: making containers: %w: %s", lab.ErrUnavailable, err, out), h.close())
		}
	}
	return h, nil
}

// restartContainer clears podman's records of killed sessions, which slow each later one.
func (h *host) restartContainer() error {
	if !slices.Contains(h.routes, container) {
		return nil
	}
	if out, err := h.Run("podman restart --time 0 box"); err != nil {
		return fmt.Errorf("restarting the container on %s: %w: %s", h.name, err, out)
	}
	return nil
}

// addLinks makes the host's links. Each but a local one has a proxy, which for a
// jump is in front of the jump host.
func (h *host) addLinks(jumpHost *host) (err error) {
	for i, route := range h.routes {
		l := &link{host: h, target: target{Name: fmt.Sprint(h.name, "-", i+1), Route: route}}
		switch route {
		case local:
		case jump:
			l.Proxy, err = lab.NewProxy(jumpHost.Addr())
		default:
			l.Proxy, err = lab.NewProxy(h.Addr())
		}
		if err != nil {
			return err
		}
		h.links = append(h.links, l)
	}
	return nil
}

// file returns the path, in this process, of a name in the account's home.
func (h *host) file(name ...string) string { return filepath.Join(h.Home(), filepath.Join(name...)) }

// makeDir makes a directory that belongs to the hosts' account.
func makeDir(path string) error {
	return errors.Join(os.MkdirAll(path, 0o755), os.Chown(path, lab.UserUID, lab.UserUID))
}

// writeOwned writes a file that belongs to the hosts' account.
func writeOwned(path string, content []byte, mode os.FileMode) error {
	return errors.Join(os.WriteFile(path, content, mode), os.Chown(path, lab.UserUID, lab.UserUID))
}

// rebootedWithin reports whether the host lost power between two times.
func (h *host) rebootedWithin(from, to time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.ContainsFunc(h.rebootTimes, func(at time.Time) bool { return at.After(from) && at.Before(to) })
}

// runningSince returns t, or the end of the host's last starvation if that is later.
func (h *host) runningSince(t time.Time) time.Time {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.starvedUntil.After(t) {
		return h.starvedUntil
	}
	return t
}

func (h *host) close() error {
	for _, l := range h.links {
		if l.Proxy != nil {
			l.Close()
		}
	}
	return h.Close()
}
