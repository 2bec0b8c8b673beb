#!/bin/dash
# What the soak's commands and jobs run. It keeps a ledger of its own, and every
# process that could linger has TAG among its arguments.
#
#   work.sh TAG MODE SKIP SIZE STATUS LOCK
#
# TAG is a large number of seconds. SKIP and SIZE choose a slice of the blob.
tag=$1 mode=$2 skip=$3 size=$4 status=$5 lock=/home/lab/ledger/$6
ledger=/home/lab/ledger/$tag

# GNU's programs, whichever the host has.
PATH=/opt/soak:$PATH

slice() {
	[ "$2" = 0 ] || dd if=/home/lab/blob iflag=skip_bytes,count_bytes bs=64k status=none skip="$1" count="$2"
}

# sshd sets SOAK_IDENTITY by the key that logged in.
echo "begin ${SOAK_IDENTITY-}" >>"$ledger"
printf .
case $mode in
print)
	slice "$skip" "$size"
	slice "$skip" $((size / 8)) >&2
	;;
trickle)
	slice "$skip" $((size / 2))
	sleep 0.2
	slice "$skip" $((size / 8)) >&2
	sleep 0.2
	slice $((skip + size / 2)) $((size - size / 2))
	;;
read)
	# It outlasts TERM, to see whether input that was cut short passes for whole.
	trap '' TERM HUP
	cat >"$ledger.part" && mv "$ledger.part" "$ledger.input"
	;;
guarded)
	# It stays for SIZE tenths of a second, or until it has seen a second holder.
	echo "$tag" >>"$lock"
	while [ "$size" -gt 0 ] && [ "$(tail -n 1 "$lock")" = "$tag" ]; do
		sleep 0.1
		size=$((size - 1))
	done
	echo "$tag" >>"$lock"
	;;
sleep) exec sleep "$tag" ;;
timeout) timeout 900 sleep "$tag" ;; # which makes a process group of its own
stubborn)
	trap '' TERM HUP
	if command -v setsid >/dev/null; then
		(setsid sleep "$tag" &)
	fi
	env -i /opt/soak/sleep "$tag" &
	sleep "$tag"
	;;
esac
echo end >>"$ledger"
exit "$status"
