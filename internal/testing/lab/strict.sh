#!/bin/dash
# Stands before head and sleep, under their names, and refuses what POSIX.1-2017
# does not specify.
name=${0##*/}

refuse() {
	echo "$name: $1" >&2
	exit 1
}

case $name in
head)
	while getopts :n: option; do
		[ "$option" = n ] || refuse "unknown option -- $OPTARG"
	done
	;;
sleep)
	case $#:${1-} in
	1: | 1:*[!0-9]*) refuse "invalid number: $1" ;;
	1:*) ;;
	*) refuse "usage: sleep seconds" ;;
	esac
	;;
esac
PATH=/.lab/strict exec "$name" "$@"
