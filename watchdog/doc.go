// Package watchdog runs a function under time limits and returns on time even
// if the function never does.
//
// A context only asks a function to stop. [Watchdog.Do] asks, waits for a grace
// period, and then returns without it. What it had to abandon stays listed in
// [Watchdog.Snapshot] until it ends, so a leak has a name and an age.
//
// The package uses the standard library alone, and works under testing/synctest.
package watchdog
