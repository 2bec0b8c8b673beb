#!/bin/sh
# Process 1 of a lab host. A shell reaps orphans while it waits for a command,
# and when it exits the kernel kills all that is left in the namespace.
#
#   init.sh serve|serve-without-proc   live until stdin ends
#   init.sh run COMMAND...             live as long as COMMAND
#   init.sh exec COMMAND...            make COMMAND process 1
set -eu
mode=$1
shift

if [ "$mode" != serve-without-proc ]; then
	mount -n -t proc proc /proc
fi

case $mode in
serve*)
	# The lab lists processes here, whatever becomes of /proc.
	mount -n -t proc proc /.lab/private/proc
	if [ "$mode" = serve ]; then
		mount -n --bind /.lab/boot_id /proc/sys/kernel/random/boot_id
		dash -c 'echo "ready $$"; exec cat'
	else
		# This cat holds a mount namespace that has /proc, for ps.sh to enter.
		# shellcheck disable=SC2016
		unshare --mount-proc dash -c '
			ln -sfn "/.lab/private/proc/$$/ns/mnt" /.lab/private/with-proc
			echo "ready $$"; exec cat'
	fi
	;;
run) "$@" ;;
exec) exec "$@" ;;
esac
# A shell may exec its last command, which would then be process 1.
exit
