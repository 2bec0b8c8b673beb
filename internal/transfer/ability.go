package transfer

import "github.com/inhaul/inhaul/transport"

// Can reports whether transfers that go through this package have the ability.
func Can(transport.Ability) bool { return false }
