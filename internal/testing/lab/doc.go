// Package lab provides real SSH servers, a faulty network and leak checks, for
// tests and benchmarks.
//
// Functions that take a [testing.TB] ([Start], [StartProxy], [StartScripted],
// [Isolate]) clean up after themselves. They skip the test when root or a
// program is missing, and fail it instead when CI=true. Their counterparts
// ([NewServer], [NewProxy], [NewScripted]) return errors and need a Close.
//
// # Real servers
//
// A [Server] is a small Linux host that runs OpenSSH or dropbear. It has its
// own process IDs, accounts, /home, /root, /tmp, /run and /dev, and a
// copy-on-write view of the machine's other files. Nothing done inside, even
// as root, changes the machine's files or reaches its processes, and all of it
// dies with the server or with the program that started it. It needs root.
//
//	func TestKill(t *testing.T) {
//		lab.EachKind(t, lab.Options{Shell: lab.Zsh}, func(t *testing.T, s *lab.Server) {
//			link := lab.StartProxy(t, s.Addr())
//			host := s.HostAt("web1", link.Addr())  // address, port, user and key
//			knownHosts := s.KnownHosts(t, link.Addr())
//
//			// Start "sleep 100" on host, then:
//			s.WaitProcess(t, "sleep 100")
//			link.Freeze()
//			s.WaitNoProcesses(t)
//		})
//	}
//
// [Options] choose the shells, the utilities, whether there is a /proc or a
// ps, sudo's rules, sshd_config lines and more.
// [Server.Run] runs a command inside as root, and [Server.Path] reaches the
// files. [Server.Stop] and [Server.Restart] act on the SSH service alone;
// [Server.PowerOff] and [Server.Reboot] on the whole host.
//
// # Faults
//
// A [Proxy] stands between a client and any TCP server, and freezes, cuts,
// delays or throttles the link. A [Scripted] server runs in this process and
// stages what a real one cannot, such as never answering an exec request, or
// plays a network device. Both work on every platform and without root.
//
// # Local processes
//
// [Isolate] runs a test again inside namespaces of its own, where code that
// kills local processes can harm nothing. There [Local] lists what is left.
//
// # Containers
//
// [ContainerScript] and [StartContainers] start real podman containers, and make a
// chroot, on a server or in an isolated test.
//
// # Leaks
//
// [Main] fails a package whose tests leave a goroutine, a descriptor or a
// child process:
//
//	func TestMain(m *testing.M) { lab.Main(m) }
//
// # Programs
//
// "make tools" installs the servers and shells. Those that are not system
// packages go in $INHAUL_TOOLS, by default /opt/inhaul-tools.
package lab
