// Package jinja renders the part of Jinja2 that inventories use to say how a
// host is reached: variables, attributes, subscripts, the default filter and
// lookup('env', …). Anything else is an error, never a guess.
//
// Values are those of package vardata. They are rendered only as far as they
// are read, so a broken template beside the wanted value does no harm.
package jinja
