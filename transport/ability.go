package transport

import "fmt"

// An Ability is a field or a behaviour that not every driver knows. The runner
// hands a driver no request that needs an Ability which it has not declared, so a
// driver never ignores a field that was added after it was written.
type Ability string

// The abilities. Each is named after the fields that need it.
const (
	// CanDrain is for [Command.Drain]. The driver also calls [OutputOpen].
	CanDrain Ability = "Drain"
	// CanMergeStderr is for [Command.MergeStderr].
	CanMergeStderr Ability = "MergeStderr"
	// CanCgroup is for [Command.Cgroup].
	CanCgroup Ability = "Cgroup"
	// CanTerminal is for [Command.Terminal].
	CanTerminal Ability = "Terminal"
	// CanControl is for [Command.OnStart].
	CanControl Ability = "OnStart"
)

// A Declarer is a [Conn] that declares its abilities. Any other Conn has none.
type Declarer interface {
	// Can reports whether the Conn has the ability. It is false for one that the
	// driver has not heard of.
	Can(Ability) bool
}

// Can reports whether conn declares the ability.
func Can(conn Conn, ability Ability) bool {
	d, ok := conn.(Declarer)
	return ok && d.Can(ability)
}

// Require returns an [ErrConfig] error that names the first of needs which conn
// does not declare, or nil.
func Require(conn Conn, needs ...Ability) error {
	for _, ability := range needs {
		if !Can(conn, ability) {
			return &Error{Kind: ErrConfig, Effect: NotStarted, Err: fmt.Errorf("this host's driver does not support %s", ability)}
		}
	}
	return nil
}
