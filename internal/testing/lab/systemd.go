package lab

import (
	"fmt"
	"io/fs"
	"path"
)

// installSystemd leaves systemd nothing to start but D-Bus and logind, so that it
// changes nothing of the machine's, and has sshd register its logins.
func (im *image) installSystemd(logind []string) {
	if _, err := im.root.Stat("lib/systemd/systemd-logind"); err != nil {
		im.keep(fmt.Errorf("%w: %w", ErrUnavailable, err))
	}
	for _, pattern := range []string{"usr/lib/systemd/system/*.wants", "usr/lib/systemd/user/*.wants", "usr/lib/systemd/*-generators", "etc/systemd/*"} {
		names, err := fs.Glob(im.root.FS(), pattern)
		im.keep(err)
		for _, name := range names {
			im.clear(name, 0)
		}
	}
	for name, unit := range map[string]string{
		"lab.target":     "[Unit]\nWants=dbus.socket dbus.service systemd-logind.service",
		"sysinit.target": "[Unit]\nDefaultDependencies=no",
		"basic.target":   "[Unit]\nDefaultDependencies=no",
		// Its own unit would load a kernel module, and hide /home from it.
		"systemd-logind.service": "[Service]\nBusName=org.freedesktop.login1\nExecStart=/lib/systemd/systemd-logind\nRuntimeDirectory=systemd/sessions systemd/seats systemd/users",
	} {
		im.write(path.Join("/etc/systemd/system", name), lines(unit), 0o644, 0)
	}
	im.write("/etc/systemd/logind.conf", lines(append([]string{"[Login]", "NAutoVTs=0", "ReserveVT=0", "UserStopDelaySec=0"}, logind...)...), 0o644, 0)
	im.write("/etc/pam.d/sshd", lines("auth required pam_unix.so", "account required pam_unix.so", "session required pam_systemd.so"), 0o644, 0)
	im.write("/etc/pam.d/systemd-user", lines("account required pam_permit.so", "session optional pam_systemd.so"), 0o644, 0)
}

// awaitLogind waits until logind answers.
func (s *Server) awaitLogind() (err error) {
	poll(patience, func() bool {
		_, err = s.run("busctl", "--auto-start=no", "get-property", "org.freedesktop.login1", "/org/freedesktop/login1", "org.freedesktop.login1.Manager", "KillUserProcesses")
		return err == nil
	})
	return err
}
