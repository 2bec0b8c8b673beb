#!/bin/sh
# What every command and job of the soak runs. It keeps a ledger of its own, and
# every process that could linger has TAG among its arguments.
#
#   work.sh TAG MODE SKIP SIZE STATUS
#
# TAG is a large number of seconds. SKIP and SIZE choose a slice of the blob.
tag=$1 mode=$2 skip=$3 size=$4 status=$5
ledger=/home/lab/ledger/$tag

slice() {
	[ "$2" = 0 ] || /bin/dd if=/home/lab/blob iflag=skip_bytes,count_bytes bs=64k status=none skip="$1" count="$2"
}

echo begin >>"$ledger"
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
sleep) exec sleep "$tag" ;;
stubborn)
	trap '' TERM HUP
	(setsid sleep "$tag" &)
	env -i /bin/sleep "$tag" &
	sleep "$tag"
	;;
esac
echo end >>"$ledger"
exit "$status"
