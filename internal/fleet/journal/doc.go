// Package journal is the file in which a run over many hosts records its progress.
// docs/fleets.md describes the format to its users.
//
// The file is lines of JSON: a header, then records. A host's last record is its
// state. One rule keeps work from running twice: a "begin" record is on the disk
// before the work starts. Every other record may be lost in a crash, which only
// makes a finished host look unknown.
package journal
