# shellcheck shell=sh disable=SC2034,SC2086,SC2154,SC3013
# Stopping jobs and removing their records. It needs the supervisor's tree.sh.

# end_orphans ends what a dead wrapper has left. Only the mark says what that is:
# any pid in the record may be a stranger's by now.
end_orphans() {
	[ $sign = dead ] && [ "$version" = 1 ] && [ "$instance" ] || return 0
	mark=INHAUL_JOB_$instance root='' members=''
	scan || return 0
	end_tree ${grace:-5} >/dev/null
	echo "orphans $members"
}

stop_job() {
	inspect
	if [ $sign = alive ]; then
		[ -p events ] || fail damaged "$record/events is missing"
		echo stop 1<>events
		kill -CONT $pid
		# Once the wrapper is overdue, silence lets the client's limit fire.
		grace=${grace:-5}
		left=$((20 * ${grace%.*} + 200))
		while inspect; [ $sign = alive ]; do
			[ $((left -= 1)) -lt 0 ] || echo beat
			pause 0.05
		done
		let_wrapper_end
	fi
	end_orphans
	look_at_job
}

# remove_job reports the job and deletes it, unless it runs or is of a later format.
remove_job() {
	inspect
	end_orphans
	look_at_job
	case $sign:$version in alive:*) return ;; *:1 | *:0* | *: | *:*[!0-9]*) ;; *) return ;; esac
	# A start that is still on its way was meant for this job, not for the next.
	rm -rf "$dir"/.new.*/"$id.job"
	[ "$record" ] || chmod u+rwx "$dir/$id.job"
	# Renamed first, so that nobody sees half a record.
	[ -z "$record" ] || [ . -ef "$record" ] || return
	if why=$(mv "$dir/$id.job" "$dir/.old.$nonce" 2>&1); then
		echo removed
		{ cd "$dir" && why=$(rm -rf ".old.$nonce" 2>&1); } || fail other "$why"
	elif [ -e "$dir/$id.job" ]; then
		fail other "$why"
	else
		echo gone
	fi
}

# prune removes the jobs given as pairs of instance and id, and what interrupted
# starts and removals have left.
prune() {
	find . ! -name . -prune \( -name '.new.*' -o -name '.old.*' \) -mtime +0 -exec rm -rf {} +
	while [ $# -gt 1 ]; do
		id=$2
		open_job && [ "$instance" = "$1" ] && remove_job
		shift 2
	done
}
