// Inhaul is a parallel shell: it runs commands, moves files and drives jobs on
// many hosts at once, and always comes back with a result for each.
//
//	inhaul run -w 'web[1-40]' --idle-timeout 2m -- df -h
//	inhaul put -i hosts.ini -l web -b app.conf /etc/app.conf
//
// It is built on the library's public API alone, and adds only flags and
// presentation. "inhaul help" lists the flags; docs/cli.md is the manual.
//
// The command line is not parsed by pflag, which reads -json as four short flags.
// Here one dash does as well as two.
package main
