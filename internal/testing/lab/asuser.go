package lab

import "os/exec"

// StartAsUser starts cmd inside the host as [User], in that account's home and with no
// login. cmd.Args[0] is a path inside. As with [Server.Run], the process and those that
// inherit its environment are not listed. The caller has to wait for it.
func (s *Server) StartAsUser(cmd *exec.Cmd) error {
	cmd.Dir = userHome
	cmd.Args = append([]string{
		"setpriv", "--reuid", User, "--regid", User, "--clear-groups",
		"/usr/bin/env", "PATH=" + systemPath, "HOME=" + userHome, "USER=" + User,
	}, cmd.Args...)
	return s.machine.Load().start(cmd)
}
