// Package inventory says which hosts there are and how each is reached.
//
// A [Host] is a plain value that can be written by hand, or come from a host
// list through [ParseHosts] or [ReadHosts]. An [Inventory] adds groups, variables and
// patterns. [Load] reads one from the files that Ansible users already keep
// (INI, YAML, JSON, directories, scripts, group_vars, host_vars and vaults),
// with [WithAnsibleConfig] also from ansible.cfg, and a [Builder] makes one in Go.
//
// A source that cannot be read fails the whole load with a [*SourceError]. A
// host whose settings cannot be resolved fails alone, in [Host.Validate].
//
// The package uses no network. It runs a local program only if a source or a
// password file is a script, which [WithUntrustedSources] refuses.
package inventory
