package diagnose

import (
	"path"
	"slices"
	"strings"

	"github.com/inhaul/inhaul/transport"
)

// A mount is a file system with a server behind it, which can stop answering.
type mount struct{ kind, point string }

func newMount(kind, point string) mount {
	return mount{kind, strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace(point)}
}

// family returns the types of file system whose code wchan belongs to, if any.
func family(wchan string) []string {
	has := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(strings.TrimLeft(wchan, "_"), p) })
	}
	switch {
	case has("fuse_dev_"): // a FUSE server, waiting for work
		return nil
	case has("request_wait_answer", "fuse_"):
		return []string{"fuse", "fuseblk", "virtiofs"}
	case has("rpc_wait", "rpc_execute", "nfs_", "nfs3_", "nfs4_"):
		return []string{"nfs", "nfs4"}
	case has("wait_for_response", "cifs_", "smb2_"):
		return []string{"cifs", "smb3"}
	case has("ceph_"):
		return []string{"ceph"}
	case has("p9_"):
		return []string{"9p"}
	case has("autofs"):
		return []string{"autofs"}
	}
	return nil
}

// subject returns the file that t's system call is about, if that is known.
func (p *process) subject(t thread) string {
	switch {
	case t.path == "":
		return p.file(parseCall(t.call).descriptor())
	case !path.IsAbs(t.path) && p.cwd != "":
		return path.Join(p.cwd, t.path)
	}
	return t.path
}

// under returns the innermost of mounts that holds file.
func under(mounts []mount, file string) (found mount, ok bool) {
	for _, m := range mounts {
		if path.IsAbs(file) && strings.HasPrefix(path.Clean(file)+"/", strings.TrimSuffix(m.point, "/")+"/") && len(m.point) >= len(found.point) {
			found, ok = m, true
		}
	}
	return found, ok
}

// onMount explains a wait in a file system, if it is one.
func onMount(p *process, t thread) (finding, bool) {
	kinds := family(t.wchan)
	if kinds == nil && t.wchan != "" && t.state != "D" {
		return finding{}, false
	}
	suspects := slices.DeleteFunc(slices.Clone(p.mounts), func(m mount) bool {
		kind, _, _ := strings.Cut(m.kind, ".")
		return kind == "fusectl" || kind == "nfsd" || kinds != nil && !slices.Contains(kinds, kind)
	})
	if m, ok := under(suspects, p.subject(t)); ok {
		suspects = []mount{m}
	} else if kinds == nil {
		return finding{}, false
	} else if used := p.uses(suspects); len(used) > 0 && p.subject(t) == "" {
		suspects = used
	}

	f := finding{kind: transport.BlockedOnMount, rank: rankMount}
	switch len(suspects) {
	case 0:
		f.says = "is blocked on a mount of type " + kinds[0]
	case 1:
		f.says, f.target = "is blocked on the "+suspects[0].kind+" mount "+suspects[0].point, suspects[0].point
	default:
		var points []string
		for _, m := range suspects {
			points = append(points, m.point)
		}
		f.says = "is blocked on one of the " + kinds[0] + " mounts " + some(points)
	}
	return f, true
}

// uses returns those of mounts that p's arguments, directory or open files are on.
func (p *process) uses(mounts []mount) []mount {
	var used []mount
	for _, file := range slices.Concat(p.args, []string{p.cwd}, p.targets(func(descriptor) bool { return true })) {
		if m, ok := under(mounts, file); ok && !slices.Contains(used, m) {
			used = append(used, m)
		}
	}
	return used
}
