package transfer

import (
	"context"

	"github.com/inhaul/inhaul/transport"
)

// Can reports whether transfers that go through this package have the ability.
func Can(ability transport.Ability) bool {
	switch ability {
	case transport.CanOwner, transport.CanValidateWith, transport.CanBackup, transport.CanKeepMode, transport.CanFollowLink,
		transport.CanSync, transport.CanDelete, transport.CanExclude, transport.CanChanges, transport.CanDryRun,
		transport.CanDiff, transport.CanReuse:
		return true
	}
	return false
}

// checkHost refuses what this host cannot do, and looks up the owner that was asked for.
func (c *copier) checkHost(ctx context.Context) error {
	if _, ok := c.dst.(Validator); !ok && c.validateWith != "" {
		return refusal("ValidateWith needs a shell, and the account has only SFTP")
	}
	return c.lookUpOwner(ctx)
}
