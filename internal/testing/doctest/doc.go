// Package doctest holds the tests of the manual: its Go compiles, and its links lead
// somewhere.
//
// A go fence is a whole program, top-level declarations, or the statements of a
// function that returns an error and is given ctx, r, host and hosts. The last two
// forms may leave out their imports and leave variables unused. A fence that names
// a nested module's package is compiled in that module, and may use what it imports.
package doctest
