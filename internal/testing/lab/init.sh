#!/bin/sh
# Process 1 of a lab host. A shell reaps orphans while it waits for a command,
# and when it exits the kernel kills all that is left in the namespace.
#
#   init.sh serve|serve-without-proc   live until stdin ends
#   init.sh serve-with-systemd         make systemd process 1
#   init.sh run COMMAND...             live as long as COMMAND
#   init.sh exec COMMAND...            make COMMAND process 1
#
# A first argument --cgroup says that the host has a cgroup namespace of its own.
set -eu
if [ "$1" = --cgroup ]; then
	shift
	mount -n -r -t sysfs sysfs /sys
	mount -n -t cgroup2 cgroup2 /sys/fs/cgroup
fi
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
	elif [ "$mode" = serve-with-systemd ]; then
		mount -n --bind -r /proc/sys /proc/sys
		exec 3<&0
		dash -c 'echo "ready $$"; exec cat' <&3 &
		exec env container=lab setpriv --bounding-set -sys_boot,-sys_module,-sys_time,-net_admin \
			/lib/systemd/systemd --unit=lab.target </dev/null >/dev/null 2>&1 3<&-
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
