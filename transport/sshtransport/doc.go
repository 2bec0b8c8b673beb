// Package sshtransport reaches hosts over SSH, with golang.org/x/crypto/ssh.
//
// [New] reads nothing from the environment unless an option says so, and
// [WithUserDefaults] makes it connect as the user's own ssh would: ssh_config,
// jump hosts, proxy commands, the agent, default keys and known_hosts. Host keys
// are always checked, unless an option with Insecure in its name or the user's
// own StrictHostKeyChecking says otherwise. Nothing ever prompts.
//
// Give a [Transport] to the runner, which owns limits, pooling and retries.
// docs/connecting.md is the manual.
package sshtransport
