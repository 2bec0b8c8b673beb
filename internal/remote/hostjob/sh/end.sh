# shellcheck shell=sh disable=SC2034,SC2086,SC2154
# Stopping jobs and removing their records.

# end_orphans ends what a dead wrapper has left. Only the mark says what that is:
# any pid in the record may be a stranger's by now.
end_orphans() {
	[ $state = dead ] && [ "$version" = 1 ] && [ "$instance" ] || return 0
	mark=INHAUL_JOB_$instance root='' shared='' awake='' members=''
	scan_tree || return 0
	end_tree ${grace:-5} >/dev/null
	echo "orphans $members"
}

stop_job() {
	check_job
	if [ $state = alive ]; then
		[ -p events ] || fail damaged "$record/events is missing"
		echo stop 1<>events
		kill -CONT $wrapper
		# Once the wrapper is overdue, silence lets the client's limit fire.
		grace=${grace:-5}
		left=$((20 * ${grace%.*} + 200))
		check_job
		while [ $state = alive ]; do
			[ $((left -= 1)) -lt 0 ] || echo heartbeat
			pause 0.05
			check_job
		done
		await_wrapper
	fi
	end_orphans
	report_job
}

# remove_job reports the job and deletes it, unless it runs or is of a later format.
remove_job() {
	check_job
	end_orphans
	report_job
	case $state:$version in
	alive:*) return ;;
	*:1 | *:0* | *: | *:*[!0-9]*) ;;
	*) return ;;
	esac
	# A start that is still on its way was meant for this job, not for the next.
	rm -rf "$dir"/.new.*/"$id.job"
	if [ "$record" ]; then
		record_is_current || return
	else
		chmod u+rwx "$dir/$id.job"
	fi
	# Renamed first, so that nobody sees half a record.
	if why=$(mv "$dir/$id.job" "$dir/.old.$nonce" 2>&1); then
		echo removed
		{ cd "$dir" && why=$(rm -rf ".old.$nonce" 2>&1); } || fail other "$why"
	elif [ -e "$dir/$id.job" ]; then
		fail other "$why"
	else
		echo gone
	fi
}

remove_stale() {
	find . ! -name . -prune \( -name '.new.*' -o -name '.old.*' \) "$@" -exec rm -rf {} +
}

# prune_jobs removes the jobs given as pairs of instance and id, and what interrupted
# starts and removals have left.
prune_jobs() {
	# The BSDs round days up, so -mtime +0 would take in a start that is under way.
	remove_stale -mmin +1440 || remove_stale -mtime +1
	while [ $# -gt 1 ]; do
		id=$2
		open_job && [ "$instance" = "$1" ] && remove_job
		shift 2
	done
}
