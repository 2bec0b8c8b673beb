# shellcheck shell=sh disable=SC2086,SC2154
# Finding and ending a process tree: the session and group led by $root, every
# process with $mark in its environment, and all their descendants. Without
# /proc it is the group alone. $root may be empty; it is never 0 or 1.

# matching adds to $found the pids whose /proc file $1 matches the pattern $2.
matching() {
	for file in $(cd /proc && LC_ALL=C exec grep -lE -e "$2" [0-9]*/$1); do
		file=${file%/*}
		case " 1 $found " in *" $file "*) ;; *) found="$found $file" ;; esac
	done
}

# scan brings $members up to date, and succeeds if there are any.
scan() {
	if [ ! -r /proc/self/stat ]; then
		members=
		[ "$root" ] && { kill -0 -$root || kill -0 $root; } && members=$root
		return
	fi
	found=$members before=none
	matching environ "$mark="
	while [ "$found" != "$before" ]; do
		before=$found leaders=${root:-x}
		for member in $found; do leaders="$leaders|$member"; done
		# After the name and the state come the parent, the group and the session.
		matching stat "\) . ([0-9]+ ){0,2}($leaders) "
	done
	members=
	for member in $found; do
		read -r stat <"/proc/$member/stat" || continue
		# A zombie is dead, unless it has other threads.
		case ${stat##*) } in [ZX]*) set -- "/proc/$member/task/"*; [ $# -gt 1 ] || continue ;; esac
		members="$members $member"
		case " $seen " in *" $member "*) ;; *) seen="$seen $member" ;; esac
	done
	[ "$members" ]
}

signal() { kill -"$1" ${root:+-$root} $members; }

# freeze stops the tree, but for $awake: sudo would stop along with its child.
freeze() {
	[ "${awake-}" ] || { signal STOP; return; }
	for member in $members; do [ $member = $awake ] || kill -STOP $member; done
}

# pause sleeps for $1 seconds, rounded up where sleep takes no fractions.
pause() { sleep "$1" || sleep $((${1%.*} + 1)); }

# end_tree gives the tree $1 seconds after TERM, and leaves in $members whatever
# outlived KILL. It writes nothing, for a write to the channel can block for ever.
end_tree() {
	members=$root seen=
	# Should this shell hang in /proc or fail to fork, the group still dies.
	trap 'signal KILL' EXIT
	{ pause "$1"; sleep 1; signal KILL; } &
	backstop=$!
	pause "$1" &
	clock=$!
	# Stopped first, so that no child is orphaned before it has been seen.
	freeze
	scan
	signal TERM
	signal CONT
	while scan && kill -0 $clock; do pause 0.05; done
	kill -KILL $backstop
	if [ "$members" ]; then
		pause 0.5 &
		clock=$!
		while freeze; scan; signal KILL; pause 0.02; scan && kill -0 $clock; do :; done
		[ -z "$members" ] || signal KILL
	fi
	trap - EXIT
}
