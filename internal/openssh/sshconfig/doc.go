// Package sshconfig reads ssh's command-line options and ssh_config files as
// OpenSSH 10.5 does, and resolves them into the [Settings] for one host.
//
// It differs from ssh on purpose in these points:
//
//   - An unknown keyword is a warning, and an unknown algorithm is passed over
//     if the list names a known one: the user's own ssh may be newer, or older.
//   - A file may start with a byte order mark, be UTF-16, or end its lines in CR.
//   - A file may be writable by its group, as on Debian.
//   - A name that could be read as shell syntax or an option is never put into
//     a ProxyCommand, a Match exec or an Include.
//   - An ssh:// URI may hold an IPv6 address.
//   - Match sees a session of type exec, whose command is "exec /bin/sh".
//
// Includes nest at most 16 deep, and reach at most 100,000 files and 64 MiB in all.
package sshconfig
