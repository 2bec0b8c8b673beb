// Package hostrange expands and folds the ranges in host names. It has two
// notations: that of inventory files, web[01:20], and that of host lists,
// web[01-20,25].
package hostrange
