#!/bin/sh
# The commands of the hang comparison: fault.sh NAME. Each first leaves a file
# that shows that it began.
touch "$HOME/began"
case $1 in
quiet)
	echo working
	sleep 600
	;;
tree)
	trap '' TERM HUP
	setsid sleep 600 &
	(sleep 600 &)
	sleep 600
	;;
daemon)
	sleep 601 &
	echo launched
	;;
noisy)
	while :; do
		seq 2000
		sleep 0.1
	done
	;;
esac
