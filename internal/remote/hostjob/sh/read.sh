# shellcheck shell=sh disable=SC2086,SC2154,SC3013
# Sending a job's output, and waiting for its end. The client has set $nonce, $hold
# in tenths of a second, and for each stream that it wants $from_ and $until_.

# send prints the log $1 from byte $2 up to $3, or to $4 if that is less and not 0,
# and leaves in $sent where it got to. The client counts the bytes before the nonce.
send() {
	sent=$2
	[ "$sent" ] || return 0
	if [ ! -f $1 ] || [ ! -r $1 ]; then
		[ . -ef "$record" ] || return 0
		report
		fail log "cannot read $record/$1"
	fi
	if [ $4 -gt 0 ] && [ $4 -lt $3 ]; then set -- $1 $2 $4; fi
	[ $3 -gt $2 ] || return 0
	echo "data $1 $(($3 - $2))"
	tail -c +$(($2 + 1)) $1 | head -c $(($3 - $2))
	printf '\371%s' $nonce
	sent=$3 delay=1
}

# final_sizes takes the sizes from the outcome: a daemon may have added to the logs.
final_sizes() {
	out=0 err=0 left=32
	[ -f outcome ] && while [ $((left -= 1)) -ge 0 ] && read -r key a b; do
		case $key:$a:$b in size:*[!0-9:]* | *::* | *:) ;; size:*) out=$a err=$b ;; esac
	done <outcome
}

read_job() {
	same_job
	delay=1 waited=
	while inspect; [ "$version" = 1 ]; do
		if [ $sign = ended ]; then final_sizes
		elif [ "$from_out$from_err" ] || [ $hold -le 0 ] || [ $sign != alive ]; then measure
		fi
		send stdout "$from_out" $out $until_out; from_out=$sent
		send stderr "$from_err" $err $until_err; from_err=$sent
		if [ $sign != alive ] || [ $hold -le 0 ]; then break; fi
		# Often while the job is lively, and every second while it is quiet.
		sleep $((delay / 10)).$((delay % 10)) || { sleep 1; delay=10; }
		hold=$((hold - delay)) delay=$((delay < 10 ? delay + 1 : 10)) waited=yes
	done
	[ $sign = ended ] && [ "$waited" ] && let_wrapper_end
	report
}
