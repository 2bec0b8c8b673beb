// Package sshpattern matches names against the patterns of OpenSSH's files,
// in which only * and ? are special.
package sshpattern
