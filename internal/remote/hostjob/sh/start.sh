# shellcheck shell=sh disable=SC2016,SC2086,SC2154
# Starting a job's wrapper. The client has set $nonce, $workdir, $held and, in the
# environment, $inhaul_wrapper. Stdin is for the wrapper.

# ends_at_logout succeeds if this process is in a login session that logind will kill.
ends_at_logout() {
	owner=
	while read -r line; do
		case $line in
		*/user-*.slice/session-*.scope*) owner=${line#*/user-} ;;
		esac
	done </proc/self/cgroup
	[ "$owner" ] && owner=$(id -un "${owner%%.*}") || return
	busctl --timeout=5 get-property org.freedesktop.login1 /org/freedesktop/login1 org.freedesktop.login1.Manager \
		KillUserProcesses KillOnlyUsers KillExcludeUsers | {
		read -r _ all && read -r _ only && read -r _ spared || exit
		[ "$spared" != 0 ] || spared='"root"'
		case $spared in *"\"$owner\""*) exit 1 ;; esac
		case $only in 0) [ "$all" = true ] ;; *"\"$owner\""*) ;; *) exit 1 ;; esac
	}
}

# find_scope sets $scope to a command that runs its arguments outside the login session.
# A user's own scope outlasts the login only if that user lingers.
find_scope() {
	scope='systemd-run --quiet --collect --scope'
	if [ "$(id -u)" != 0 ]; then
		scope="env XDG_RUNTIME_DIR=/run/user/$(id -u) $scope --user"
		[ -e "/var/lib/systemd/linger/$(id -un)" ] || scope=false
	fi
	# Later versions replace variables in the arguments, unless they are told not to.
	for scope in "$scope --expand-environment=no" "$scope"; do
		$scope true </dev/null && return
	done
	scope=
	return 1
}

# detach runs its arguments as an orphan, in a session of its own, with none of our
# marks. Where it can, it avoids &, which leaves INT and QUIT ignored for good.
detach() {
	# shellcheck disable=SC2046 # names are single words
	unset INHAUL_ $(env | LC_ALL=C sed -n 's/^\(INHAUL_[A-Za-z0-9_]*\)=.*/\1/p')
	env --default-signal true && set -- env --default-signal "$@"
	# The second leads a group, and so has to fork.
	[ "$setsid" ] && exec $scope "$setsid" "$setsid" "$@"
	# A group is the next best. Some shells make one only in their main process.
	exec /bin/sh -c '(set -m) && set -m; "$@" &' sh "$@"
}

# start_wrapper starts the wrapper and passes on its one line. The wrapper waits for
# "go", which comes only once it is out of reach of whatever may end this script.
start_wrapper() {
	# The groups that the wrapper may find itself in, and have to itself once we are gone.
	groups=$$
	case ${INHAUL_GROUP-} in
	$$:*) groups="$$ ${INHAUL_GROUP#*:}" ;;
	esac
	events=$stage/$id.job/events
	{
		(detach /bin/sh -c 'eval "$inhaul_wrapper"' inhaul-job "$id" "$home" $mask "$groups") 6<&0 7<"$events" 8>&- </dev/null
		echo go >&8
	} 8<>"$events" | {
		read -r line
		printf '%s\n' "$line"
	}
}

check_workdir() {
	(cd "$home" && cd "$workdir") && return
	cd "$home" || exit
	[ -d "$workdir" ] && fail chdir denied
	[ -e "$workdir" ] && fail chdir file
	fail chdir missing
}

# may_have_run takes the wrapper's word. One that gave none may have been killed
# after it took the id, unless its record is still on the stage.
may_have_run() {
	[ "$1" = created ] || { [ -z "$1" ] && [ ! -d "$stage/$id.job" ]; }
}

# explain_refusal takes the word of a wrapper that has not run its job. It sets $cause
# and $why, which are the error if there is no other start's record to report.
explain_refusal() {
	if [ -e "$id.job" ] || [ ! -d "$stage/$id.job" ]; then # in this order, as a removal deletes stages first
		why='another job with this id was removed meanwhile'
	elif [ "$1" = short ]; then
		cause=short
	elif [ "$1" ]; then
		why="cannot write to $dir: its disk may be full"
	else
		why="the job's wrapper did not start: the login may be short of processes or descriptors"
	fi
}

create_job() {
	[ -z "$workdir" ] || check_workdir
	[ $held = false ] || find_cgroup self || fail cgroup
	scope=
	if [ "$has_proc" ] && ends_at_logout; then find_scope || echo ends-at-logout; fi
	stage=.new.$nonce cause=other
	if why=$(mkdir $stage "$stage/$id.job" 2>&1 && mkfifo "$stage/$id.job/events" 2>&1); then
		echo send
		answer=$(start_wrapper)
		printf 'wrapper %s\n' "$answer"
		if may_have_run "${answer%% *}"; then
			echo may-have-run
			rm -rf $stage
			return
		fi
		explain_refusal "${answer%% *}"
	fi
	rm -rf $stage
	[ -e "$id.job" ] || fail $cause "$why"
}

start_job() {
	mask=$(umask)
	umask 077
	if ! open_records; then
		why=$(mkdir -p "$dir" 2>&1) || fail other "$why"
		open_records || fail missing "$dir was removed"
	fi
	[ -e "$id.job" ] || create_job
	open_job && report_job
}
