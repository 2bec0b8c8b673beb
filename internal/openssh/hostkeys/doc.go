// Package hostkeys checks host keys against known_hosts files and revocation
// lists, as OpenSSH does, and adds new ones.
//
// Plain names are indexed. Hashed names and patterns have to be tried one by
// one, which happens once for each name looked up. Every lookup notices a file
// that has changed; only an edit in the middle of a file that is also being
// appended to can take up to a second to show. A file may hold 256 MiB.
package hostkeys
