package transport

import (
	"maps"
	"slices"
)

// The abilities of a [Transferer]. Each covers the field of that name in [Upload], and
// in [Download] if it has one.
const (
	CanOwner        Ability = "Owner" // and Group
	CanValidateWith Ability = "ValidateWith"
	CanBackup       Ability = "Backup"
	CanKeepMode     Ability = "KeepMode"
	CanFollowLink   Ability = "FollowLink"
	CanSync         Ability = "Sync"
	CanDelete       Ability = "Delete" // and DeleteAnyway
	CanExclude      Ability = "Exclude"
	// CanChanges is for [TransferResult.Changes], which DryRun and Diff need too.
	CanChanges Ability = "Changes"
	CanDryRun  Ability = "DryRun"
	CanDiff    Ability = "Diff"
	// CanReuse is for [TransferResult.Reused]. No request needs it.
	CanReuse Ability = "Reused"
)

// Needs returns the abilities that a driver must have to carry u out.
func (u Upload) Needs() []Ability {
	return needed(map[Ability]bool{
		CanOwner: u.Owner != "" || u.Group != "", CanValidateWith: u.ValidateWith != "",
		CanBackup: u.Backup, CanKeepMode: u.KeepMode, CanFollowLink: u.FollowLink, CanSync: u.Sync,
		CanDelete: u.Delete, CanExclude: len(u.Exclude) > 0, CanDryRun: u.DryRun, CanDiff: u.Diff,
	})
}

// Needs returns the abilities that a driver must have to carry d out.
func (d Download) Needs() []Ability {
	return Upload{
		Backup: d.Backup, KeepMode: d.KeepMode, FollowLink: d.FollowLink, Sync: d.Sync,
		Delete: d.Delete, Exclude: d.Exclude, DryRun: d.DryRun, Diff: d.Diff,
	}.Needs()
}

func needed(used map[Ability]bool) []Ability {
	maps.DeleteFunc(used, func(_ Ability, isUsed bool) bool { return !isUsed })
	return slices.Sorted(maps.Keys(used))
}
