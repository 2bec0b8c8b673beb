# shellcheck shell=sh disable=SC2086,SC2154
# The two halves of an inspection of the running command. They come with each
# request, so that a healthy command pays nothing. The client has set $root, $mark and $held.

gather_facts() {
	members=$root
	[ $held = false ] || find_cgroup $root
	scan_tree && describe_processes $members
}

# send_facts passes on the facts of inspection number $1. The monitor kills it before
# it signals the tree, so that no fact shows the supervisor's own doing.
send_facts() {
	LC_ALL=C
	lead=$(printf '\020')
	while IFS= read -r fact; do
		while [ "${fact#*"$lead"}" != "$fact" ]; do
			fact="${fact%%"$lead"*}?${fact#*"$lead"}"
		done
		print_line "${inhaul_prefix}fact $1 $fact" >&4
	done
	echo "inspected $1" >&5
	say inspected $1
}
