#!/bin/sh
# Writes a report on this host's accounts to the file $1. It needs root.
set -eu
umask 077
{
	echo "Accounts with uid 0:"
	awk -F: '$3 == 0 { print "  " $1 }' /etc/passwd
	echo "Accounts with no password:"
	awk -F: '$2 == "" { print "  " $1 }' /etc/shadow
} >"$1"
