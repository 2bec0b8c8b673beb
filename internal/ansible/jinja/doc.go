// Package jinja renders the part of Jinja2 that inventories use, as ansible-core
// 2.20 does: expressions, if, for and set, and the common filters, tests and
// methods. Anything else is an error that matches [ErrUnsupported], never a guess.
//
// Values are those of package vardata. They are rendered only as far as they
// are read, so a broken template beside the wanted value does no harm.
//
// The package does not use gonja, which has no way to bound or cancel a template
// ('x' * 9999999999 allocates it all), and would add eight modules to every
// program that imports inventory.
package jinja
