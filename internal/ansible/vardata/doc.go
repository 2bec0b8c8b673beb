// Package vardata reads the values of inventory variables from YAML 1.1, JSON
// and Python literals, and gives them the types that Ansible does.
//
// A value is nil, a bool, a string, a [json.Number] spelled as Python prints
// it, an [Unsafe], a [Vault], a [Hidden], a []any or a [*Map]. Values are
// shared freely, and never changed once read.
//
// No error quotes a value, because any value may be a password.
package vardata
