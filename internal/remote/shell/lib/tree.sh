# shellcheck shell=sh disable=SC2034,SC2086,SC2154
# Finding and ending the process tree of a command or a job. The caller sets:
#   root    the command's pid. It may be empty, and is never 0 or 1.
#   mark    a variable that is in the environment of the command
#   shared  a process group that holds only the caller's processes and the
#           command's, on a host where the command may have no group of its own
#   awake   a process that is not to be stopped: sudo would stop along with it
#   cgroup  the command's own cgroup, if it has one
#
# The tree is the session and the group that root leads, every process with the
# mark or in the cgroup, the orphans in the shared group, and the descendants of all these.

# select_orphans selects the processes in the shared group whose parent is not in
# it. The caller's own processes all have their parents, but for the first.
select_orphans() {
	tree=$found found=$shared
	select_related members $shared || return
	group_members=$found found="$shared $$"
	select_related '' "$group_members" || return
	parented=$found found=$tree
	for pid in $group_members; do
		case " $parented " in
		*" $pid "*) ;;
		*) add_found $pid ;;
		esac
	done
}

# select_tree fails if the process table cannot be read.
select_tree() {
	found=$members marks_visible=yes
	select_marked || marks_visible=
	[ -z "$cgroup" ] || select_cgroup
	read_table || return
	[ -z "$shared" ] || select_orphans || return
	before=none
	while [ "$found" != "$before" ]; do
		before=$found
		select_related members "$root $found" || return
	done
}

# scan_tree brings $members up to date, adds them to $seen, and succeeds if there
# are any. With no process table it sets $blind, and knows only of root and its group.
scan_tree() {
	blind=
	if ! select_tree; then
		blind=yes members=
		[ "$root" ] && { kill -0 $dashes -$root || kill -0 $root; } && members=$root
		return
	fi
	members=
	for member in $found; do
		is_alive $member || continue
		members="$members $member"
		case " $seen " in
		*" $member "*) ;;
		*) seen="$seen $member" ;;
		esac
	done
	[ "$members" ]
}

signal_tree() {
	kill -$1 $dashes ${root:+-$root} $members
}

freeze_tree() {
	if [ -z "$awake" ]; then
		signal_tree STOP
		return
	fi
	for member in $members; do
		[ $member = $awake ] || kill -STOP $member
	done
}

# has_hidden_members reports whether root's group has processes that /proc keeps
# from this user, as it does those of a sudo under the mount option hidepid.
has_hidden_members() {
	[ "$has_proc" ] && [ "$root" ] && [ ! -r /proc/1/stat ] || return
	case $(LC_ALL=C && kill -0 $dashes -$root 2>&1) in
	*ermi*) ;; # "not permitted", "Permission denied"
	*) return 1 ;;
	esac
}

# end_tree sends TERM, and KILL after $1 seconds. It writes nothing, for a write to
# a channel can block for ever. It sets:
#   seen     the processes that were in the tree
#   members  those that were seen to outlive KILL
#   sure     "yes" only if a last scan was made, and would have shown any survivor
end_tree() {
	members=$root seen='' own_group=''
	if [ "$root" ] && kill -0 $dashes -$root; then own_group=yes; fi
	# Should this shell hang in /proc or fail to fork, the group still dies.
	trap 'signal_tree KILL' EXIT
	{ pause $1; slow_second; signal_tree KILL; } &
	backstop=$!
	pause $1 &
	clock=$!
	# Stopped first, so that no child is orphaned before it has been seen.
	freeze_tree
	scan_tree
	if [ "$blind" ] && [ "$shared" ] && [ -z "$own_group" ]; then
		# The caller's own processes ignore TERM. Nothing shows when the others have gone.
		kill -TERM $dashes -$shared
		signal_tree CONT
		wait $clock
	else
		signal_tree TERM
		signal_tree CONT
	fi
	await_tree $1
	kill -KILL $backstop
	[ -z "$members" ] || kill_tree
	trap - EXIT
	[ -z "$cgroup" ] || remove_cgroup

	sure=no
	if [ "$blind" ]; then
		members=
	elif [ "$marks_visible$own_group$shared" ] && ! has_hidden_members; then
		sure=yes
	fi
}

# slow_second waits a second. On a starved host it waits longer, as each step needs the processor.
slow_second() {
	steps=40
	while [ $((steps -= 1)) -ge 0 ]; do
		sleep 0.025 || { sleep 1; return; }
	done
}

# await_tree waits until the tree is gone, or the grace period of $1 seconds is over. A
# scan takes a busy host long, and would delay KILL, so there are few while no member ends.
await_tree() {
	case $1 in
	0 | 0.[012]*) interval=0.01 ;;
	*) interval=0.05 ;;
	esac
	polls=0
	while grace_lasts && scan_tree; do
		for _ in 1 2 3 4 5 6 7 8 9 10; do
			sleep $interval || slow_poll
			polls=$((polls + 1))
			grace_lasts || return
			all_members_live || break
		done
	done
}

# slow_poll stands for all six polls where sleep takes no fractions, once $clock has ended.
slow_poll() {
	[ $polls -lt 6 ] && ! kill -0 $clock && sleep 1 && polls=6
}

# grace_lasts reports whether KILL has to wait. On a starved host, the process $clock can
# end before a trap has had the processor. Six polls give the tree as many turns on it.
grace_lasts() {
	[ $polls -lt 6 ] || kill -0 $clock
}

all_members_live() {
	for member in $members; do
		if [ "$has_proc" ]; then is_alive $member; else kill -0 $member; fi || return
	done
}

# kill_tree sends KILL until the tree is gone, or half a second has passed.
kill_tree() {
	pause 0.5 &
	clock=$!
	[ -z "$cgroup" ] || echo 1 >"$cgroup/cgroup.kill" # reaches other users' processes too
	while :; do
		freeze_tree
		scan_tree
		signal_tree KILL
		sleep 0.02
		scan_tree || return 0
		kill -0 $clock || break
	done
	signal_tree KILL
	# On a busy host, a killed process may still be waiting for a processor to die on.
	for _ in 1 2 3 4 5 6 7 8 9 10; do
		some_member_runs || break
		sleep 0.05
	done
	all_members_live || scan_tree
}

some_member_runs() {
	[ "$has_proc" ] || return
	for member in $members; do
		read_stat $member
		case $stat in R*) return 0 ;; esac
	done
	return 1
}

# sweep sends the signal $1 to the caller's own processes: those of $group, if it has one.
sweep() {
	[ "$group" ] && kill -$1 $dashes -$group
}

# find_group sets $group to the first of the given pids that leads a process group.
# Each has to be the caller's own, or that of the shell that it was started from.
find_group() {
	for group; do
		if [ $group -gt 1 ] && kill -0 $dashes -$group; then return; fi
	done
	group=
}
