// Package inhaul is the front page of a library that runs commands and moves
// files on one host or 40,000, over SSH, in containers or locally, and always comes
// back: on time, with nothing left running, saying what went wrong. It has no API of its own.
//
//   - [github.com/inhaul/inhaul/runner] is where to start: commands, files,
//     jobs, and fan-out over a fleet.
//   - [github.com/inhaul/inhaul/inventory] says which hosts there are, from
//     host lists and Ansible inventories.
//   - [github.com/inhaul/inhaul/transport] holds the errors and the contract
//     for drivers. Below it are SSH, containers, the system's ssh, local processes,
//     and an in-memory fleet for unit tests.
//   - [github.com/inhaul/inhaul/watchdog] puts limits around any Go function.
//
// # The promise
//
//  1. Every call returns, within the grace limit plus 2 seconds of a limit firing
//     or its context ending.
//  2. Nothing is left behind, on the host or in this process, or the result says so.
//  3. The error says why: the host, the phase, the limit, whether the command ran,
//     and what it was blocked on.
//  4. A stuck host holds only its own slot, and every host gets one result.
//  5. Nothing runs twice.
//
// docs/guarantees.md gives each of these exactly, with its exceptions.
package inhaul
