package transfer

import (
	"context"
	"io/fs"
	"slices"
	"strconv"

	"github.com/inhaul/inhaul/transport"
)

// lookUpOwner sets c.owner from the names that the caller gave.
func (c *copier) lookUpOwner(ctx context.Context) (err error) {
	c.owner = anyOwner()
	if c.user != "" {
		c.owner.UID, err = c.lookUp(ctx, "user", c.user, Accounts.UserID)
	}
	if c.group != "" && err == nil {
		c.owner.GID, err = c.lookUp(ctx, "group", c.group, Accounts.GroupID)
	}
	return err
}

func (c *copier) lookUp(ctx context.Context, what, name string, ask func(Accounts, context.Context, string) (int, bool, error)) (int, error) {
	if id, err := strconv.ParseUint(name, 10, 31); err == nil {
		return int(id), nil
	}
	accounts, ok := c.dst.(Accounts)
	if !ok {
		return 0, refusal("the account has only SFTP, which knows no names: give the %s %q as a number", what, name)
	}
	id, known, err := ask(accounts, ctx, name)
	if err == nil && !known {
		err = refusal("the host has no %s %q", what, name)
	}
	return id, err
}

// ownerDiffers reports whether an item that stays in place has to be given another owner.
// A directory that the caller named to copy into keeps its own.
func (c *copier) ownerDiffers(it *item) bool {
	return !it.pending() && it.old.Exists && !it.old.Owner.satisfies(c.owner) && (it.depth > 0 || !it.isDir())
}

func (c *copier) dirNeedsOwner(it *item) bool {
	return c.ownerDiffers(it) || !it.old.Exists && c.owner != anyOwner()
}

// chownClearsMode reports whether a file that stays in place loses a bit that it is to have.
func (c *copier) chownClearsMode(it *item) bool {
	return c.ownerDiffers(it) && c.modeOf(it)&(fs.ModeSetuid|fs.ModeSetgid) != 0
}

// giveOwners gives the staged files and links the owner that was asked for.
func (c *copier) giveOwners(ctx context.Context) error {
	if c.owner == anyOwner() {
		return nil
	}
	return c.apply(ctx, mapSlice(c.filter((*item).pending), func(it *item) Step {
		return Step{Op: Chown, Path: it.staged, Owner: c.owner, Mode: it.Mode.Type()}
	}))
}

// updateOwners gives items that are in place the owner that was asked for.
func (c *copier) updateOwners(ctx context.Context, items []*item) error {
	return c.change(ctx, items, func(it *item) Step { return Step{Op: Chown, Path: it.to, Owner: c.owner, Mode: it.Mode.Type()} })
}

// keepOwnersAndACLs gives each staged file the owner, the ACL and the label of the file
// that it replaces, as far as the user may.
func (c *copier) keepOwnersAndACLs(ctx context.Context) error {
	var owners, acls []Step
	for _, it := range c.filter(func(it *item) bool { return it.needsContent() && it.old.isFile() }) {
		owners = append(owners, Step{Op: Chown, Path: it.staged, Owner: c.owner.Or(it.old.Owner)})
		acls = append(acls, Step{Op: KeepACL, Path: it.staged, To: it.to})
	}
	// Together they cost one round trip. Only after a refusal does it matter whose it was.
	if err := c.apply(ctx, slices.Concat(owners, acls)); !isFileError(err) {
		return err
	}
	if err := c.keepOwners(ctx, owners); err != nil {
		return err
	}
	if err := c.apply(ctx, acls); !isFileError(err) {
		return err
	}
	c.res.NotSet |= transport.AttrACL
	return nil
}

// keepOwners takes Chown steps, and where one is refused sets the group alone.
func (c *copier) keepOwners(ctx context.Context, steps []Step) error {
	// Any failure is a refusal: in a user namespace, chown gives EINVAL.
	done, err := c.applyAndCheck(ctx, steps)
	if err == nil || done == nil {
		return err
	}
	var groups []Step
	for i, step := range steps {
		if !done[i] {
			step.Owner.UID = -1
			groups = append(groups, step)
			c.res.NotSet |= transport.AttrOwner
		}
	}
	if err := c.apply(ctx, groups); !isFileError(err) {
		return err
	}
	return nil
}
