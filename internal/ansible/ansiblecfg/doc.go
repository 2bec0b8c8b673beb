// Package ansiblecfg reads the settings of ansible.cfg and of the ANSIBLE_*
// environment variables that say which hosts there are and how they are reached.
//
// The file is read as by Python's configparser. The package does not use
// gopkg.in/ini.v1, which differs on comments, backticks and continued lines, and
// gives no line numbers.
//
// No error or warning quotes a value, because a value may be a password.
package ansiblecfg
