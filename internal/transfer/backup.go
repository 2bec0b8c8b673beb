package transfer

import (
	"context"
	"errors"
	"slices"
)

const backupSuffix = "~"

// hasBackup reports whether Backup keeps what is at the item's destination, when that
// is replaced or deleted.
func (it *item) hasBackup() bool { return !it.same && (it.old.isFile() || it.old.isLink()) }

// planBackups makes an item for each backup, whose source is the file that it keeps.
func (c *copier) planBackups(ctx context.Context) error {
	if !c.backup {
		return nil
	}
	inSource := make(map[string]bool, len(c.items))
	for _, it := range c.items {
		inSource[it.to] = true
	}
	for _, it := range filter(slices.Concat(c.items, c.extraneous), (*item).hasBackup) {
		c.backups = append(c.backups, &item{Entry: it.old, from: it.to, to: it.to + backupSuffix})
	}
	found, err := c.dst.Stat(ctx, destinations(c.backups), false)
	if err != nil {
		return err
	}
	for i, backup := range c.backups {
		backup.old = found[i]
		if inSource[backup.to] {
			return pathError("write", backup.to, errors.New("the source has this name, which a backup needs"))
		}
		if err := backup.checkReplaceable(); err != nil {
			return err
		}
	}
	return nil
}

// stageBackups links each file that is to be replaced or deleted into a staging
// directory. The file itself stays where it is until the commit.
func (c *copier) stageBackups(ctx context.Context) error {
	same := map[string]bool{} // a Reader's content was compared only after the plan
	for _, it := range c.filter(func(it *item) bool { return c.backup && it.same }) {
		same[it.to] = true
	}
	// An interrupted transfer may have made the link already.
	c.backups = slices.DeleteFunc(c.backups, func(backup *item) bool { return same[backup.from] || backup.sameFile(backup.old) })
	if len(c.backups) == 0 {
		return nil
	}
	_, name := Split(c.root().to)
	staged, err := c.dst.Stage(ctx, destinations(c.backups), digest(name+backupSuffix))
	if err != nil {
		return err
	}
	steps := make([]Step, len(staged))
	for i, backup := range c.backups {
		backup.staged, steps[i] = staged[i], Step{Op: Link, Path: staged[i], To: backup.from}
		if backup.isLink() {
			steps[i] = Step{Op: Symlink, Path: staged[i], To: backup.Target}
		}
	}
	return c.apply(ctx, steps)
}
