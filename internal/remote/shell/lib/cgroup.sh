# shellcheck shell=sh disable=SC2034,SC2086,SC2154
# Holding a tree in a cgroup (version 2) of its own, which no fork can leave. It is named
# $mark, and lies within the cgroup that the tree would have been in.

# find_cgroup sets $cgroup to that directory, for a tree that process $1 starts or is
# in. It fails, and leaves $cgroup empty, unless this user may make it.
find_cgroup() {
	cgroup=/sys/fs/cgroup
	[ -e $cgroup/cgroup.controllers ] || cgroup=$cgroup/unified
	line=$(sed -n 's/^0:://p' /proc/$1/cgroup)
	cgroup=$cgroup${line%/"$mark"}
	[ "$line" ] && [ -w "$cgroup" ] && [ -w "$cgroup/cgroup.procs" ] && cgroup=$cgroup/$mark && return
	cgroup=
	return 1
}

# enter_cgroup makes the cgroup, and moves the calling process into it.
enter_cgroup() {
	find_cgroup self && mkdir "$cgroup" && echo 0 >"$cgroup/cgroup.procs"
}

select_cgroup() {
	# shellcheck disable=SC2044 # these are pids
	for pid in $(find "$cgroup" -name cgroup.procs -exec cat {} +); do add_found $pid; done
}

# remove_cgroup moves any daemon back to where it would have been, and removes the cgroup.
remove_cgroup() {
	for _ in 1 2 3 4 5; do
		[ -d "$cgroup" ] || break
		found=
		select_cgroup
		for pid in $found; do echo $pid >"${cgroup%/*}/cgroup.procs"; done
		find "$cgroup" -depth -type d -exec rmdir {} + || pause 0.02
	done
	cgroup=
}
