package memtransport

import (
	"io/fs"
	"maps"
	"path"
	"strings"
	"sync"
	"time"
	"unique"

	"github.com/inhaul/inhaul/internal/transfer"
)

// A node is a file, a link or a directory. It never changes, so hosts share it.
type node struct {
	mode    fs.FileMode
	modTime time.Time
	owner   transfer.Owner        // root, unless it was changed
	data    unique.Handle[string] // a file's content, or a link's target
	draft   string                // in place of data, while the file is written
}

func (n *node) content() string {
	if n.data == (unique.Handle[string]{}) {
		return n.draft
	}
	return n.data.Value()
}

// A fileTable holds every host's files, by their clean absolute paths. A host
// costs memory only for what is its own. All methods but seed expect mu to be held.
type fileTable struct {
	mu     sync.Mutex
	shared map[string]*table[*node]    // by path, for patterns of hosts
	own    map[string]map[string]*node // by host and path; nil hides what is shared

	accountNames sync.Map // by number, for the names that were given one
}

func (t *fileTable) init() {
	t.shared, t.own = map[string]*table[*node]{}, map[string]map[string]*node{}
	for dir := range strings.FieldsSeq("/ /etc /home /opt /root /run /srv /tmp /usr/local/bin /var/lib /var/log /var/tmp") {
		t.seed("*", dir, &node{mode: fs.ModeDir | 0o755})
	}
}

// seed gives the matching hosts n, and the directories above it that they lack.
func (t *fileTable) seed(hosts, name string, n *node) {
	t.mu.Lock()
	defer t.mu.Unlock()
	dir := &node{mode: fs.ModeDir | 0o755, modTime: n.modTime}
	if !strings.Contains(hosts, "*") {
		t.set(hosts, name, n)
		for name = path.Dir(name); t.get(hosts, name) == nil; name = path.Dir(name) {
			t.set(hosts, name, dir)
		}
		return
	}
	for host, own := range t.own {
		if match(hosts, host) {
			delete(own, name)
		}
	}
	for leaf := true; leaf || name != "/"; leaf, name, n = false, path.Dir(name), dir {
		if t.shared[name] == nil {
			t.shared[name] = new(table[*node])
		}
		// A pattern matches itself, and so does one that covers it.
		if _, ok := t.shared[name].latest(hosts); ok && !leaf {
			return
		}
		t.shared[name].add(hosts, n)
	}
}

func (t *fileTable) get(host, name string) *node {
	if n, ok := t.own[host][name]; ok {
		return n
	}
	return t.sharedWith(host, name)
}

func (t *fileTable) sharedWith(host, name string) (n *node) {
	if versions := t.shared[name]; versions != nil {
		n, _ = versions.latest(host)
	}
	return n
}

// set gives a host n, or takes away what it has if n is nil.
func (t *fileTable) set(host, name string, n *node) {
	switch {
	case n == nil && t.sharedWith(host, name) == nil:
		if delete(t.own[host], name); len(t.own[host]) == 0 {
			delete(t.own, host)
		}
	case t.own[host] == nil:
		t.own[host] = map[string]*node{name: n}
	default:
		t.own[host][name] = n
	}
}

func (t *fileTable) all(host string) map[string]*node {
	nodes := map[string]*node{}
	for name := range t.shared {
		nodes[name] = t.sharedWith(host, name)
	}
	maps.Copy(nodes, t.own[host])
	maps.DeleteFunc(nodes, func(_ string, n *node) bool { return n == nil })
	return nodes
}

// below returns what a host has under dir, at any depth.
func (t *fileTable) below(host, dir string) map[string]*node {
	nodes, prefix := t.all(host), strings.TrimSuffix(dir, "/")+"/"
	maps.DeleteFunc(nodes, func(name string, _ *node) bool { return name == dir || !strings.HasPrefix(name, prefix) })
	return nodes
}
