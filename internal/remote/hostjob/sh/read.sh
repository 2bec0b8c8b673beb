# shellcheck shell=sh disable=SC2086,SC2154
# Sending a job's output, and waiting for its end. The client has set $hold in tenths
# of a second, and for each stream that it wants $from_ and $until_.

# print_range prints $3 bytes of the file $1, after its first $2.
print_range() {
	if head -c 1 </dev/null; then
		tail -c +$(($2 + 1)) $1 | head -c $3
		return
	fi
	# The three share one offset, and a regular file gives no short reads.
	blocks=$((($3 - 1) / 32768)) rest=$((($3 - 1) % 32768))
	{
		dd bs=1 skip=$2 count=1
		[ $blocks = 0 ] || dd bs=32768 count=$blocks
		[ $rest = 0 ] || dd bs=$rest count=1
	} <$1
}

# send_log prints the log $1 from byte $2 up to $3, or to $4 if that is less and not
# 0, and leaves in $sent where it got to. The client counts the bytes.
send_log() {
	sent=$2
	[ "$sent" ] || return 0
	if [ ! -f $1 ] || [ ! -r $1 ]; then
		record_is_current || return 0
		print_job
		fail log "cannot read $record/$1"
	fi
	end=$3
	if [ $4 -gt 0 ] && [ $4 -lt $end ]; then end=$4; fi
	[ $end -gt $2 ] || return 0
	marker data $1 $((end - $2))
	print_range $1 $2 $((end - $2))
	marker end
	sent=$end delay=1
}

# final_sizes takes the sizes from the outcome: a daemon may have added to the logs.
final_sizes() {
	out=0 err=0 left=32
	[ -f outcome ] || return
	while [ $((left -= 1)) -ge 0 ] && read -r key a b; do
		case $key:$a:$b in
		size:*[!0-9:]* | *::* | *:) ;;
		size:*) out=$a err=$b ;;
		esac
	done <outcome
}

read_job() {
	require_instance
	delay=1 waited=
	check_job
	while [ "$version" = 1 ]; do
		if [ $state = ended ]; then
			final_sizes
		elif [ "$from_out$from_err" ] || [ $hold -le 0 ] || [ $state != alive ]; then
			measure_logs
		fi
		send_log stdout "$from_out" $out $until_out
		from_out=$sent
		send_log stderr "$from_err" $err $until_err
		from_err=$sent
		if [ $state != alive ] || [ $hold -le 0 ]; then break; fi
		# Often while the job prints, and every second while it is quiet.
		if ! sleep $((delay / 10)).$((delay % 10)); then
			sleep 1
			delay=10
		fi
		hold=$((hold - delay)) delay=$((delay < 10 ? delay + 1 : 10)) waited=yes
		check_job
	done
	if [ $state = ended ] && [ "$waited" ]; then await_wrapper; fi
	print_job
}
