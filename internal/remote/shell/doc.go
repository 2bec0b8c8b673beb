// Package shell turns Go strings into words for a POSIX shell, and holds the sh
// library that the scripts for hosts share.
//
// The library is in lib/. A script calls its functions freely: at generate time
// the shrink command adds those that the script needs, and makes one short line of
// the whole. A package with scripts has a directive such as
//
//	//go:generate go run ../shell/shrink program=sh/common.sh,sh/main.sh
//
// which declares the constant program in scripts_gen.go. A test fails while that
// file is out of date.
//
// # What a script may use
//
// Scripts use what POSIX specifies, and probe for anything else. They run under
// dash, bash, busybox ash, ksh93, mksh, yash and posh, which differ in these ways:
//
//   - ksh93 runs a subshell, and the last command of a pipeline, without forking.
//   - ksh93 and mksh close the descriptors that "exec" has opened when they start a
//     program, unless the program's own command line names them.
//   - ksh93 and yash give a status above 255 for a command that a signal has ended.
//   - mksh and posh have no printf built in, and posh no kill, ulimit, character
//     classes, "test -ef" or "test -O".
//   - dash and busybox take no "--" in "kill -SIGNAL"; the others need it before a group.
//   - yash can hold no byte that is not a character in its locale, and finds even
//     echo through PATH.
//   - yash runs no trap while "read" waits.
//   - yash and ksh93 keep a shell around a background program, unless that has "exec".
//   - ksh93 and mksh take a parenthesis in a pattern for syntax, unless it is quoted.
//   - In busybox ash and ksh93, a child that ends makes "read" drop a half-read line.
//   - "grep -F" of busybox looks no further in a line than its first NUL.
//   - dash exits when it cannot fork. bash complains, and tries again for 15 seconds.
package shell
