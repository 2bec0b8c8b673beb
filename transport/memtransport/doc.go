// Package memtransport is a scripted, in-memory fleet for unit tests. It opens
// no socket and starts no process, and under testing/synctest its hours pass at
// once.
//
//	fleet := memtransport.New()
//	fleet.On("web*", "df -h", memtransport.Reply("/dev/sda1  41%\n"))
//	fleet.On("web17", "df -h", memtransport.Hang())
//	fleet.Inject("db3", memtransport.HangAt(transport.PhaseBanner))
//
//	r, err := runner.New(runner.WithTransport(fleet))
//
// Every host exists and is healthy until it is told otherwise. [Fleet.On] says
// what a command does, as a list of [Step]s; [Fleet.Inject] puts a [Fault] on the
// way to it; [Fleet.Serve] gives tunnels something to reach; [Fleet.Operations],
// [Fleet.Calls] and [Fleet.Stats] tell what happened. A command that no rule matches fails with an error that names it, except that "true"
// succeeds.
//
// # Jobs
//
// A job follows the same rules as a command, and is one of [Fleet.Calls] if and
// when it starts. Its record and output stay in the fleet, so a second runner on
// the same fleet finds them, as a restarted program would.
//
// # File systems and locks
//
// Every host answers the commands of runner.FS from its files, and those of runner.Lock.
// They are rules like any other, so a later one that matches their text, such as
// "*inhaul-fs remove *" or "*", takes their place.
//
// # Patterns
//
// Hosts are matched by their Name, and commands by [transport.Command.String].
// A pattern covers the whole text. In it * stands for any text, slashes and
// newlines included, and every other character for itself. Where several rules
// or settings match, the latest wins, so write the general case first.
package memtransport
